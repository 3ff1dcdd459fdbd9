package bank;

import jakarta.persistence.Column;
import jakarta.persistence.Entity;
import jakarta.persistence.GeneratedValue;
import jakarta.persistence.GenerationType;
import jakarta.persistence.Id;
import jakarta.persistence.Table;

/** The columns that this application sets. {@code sendoff init} owns the table. */
@Entity
@Table(name = "sendoff_events")
class OutboxEvent {
  // The database must draw the number itself, so no other strategy will do.
  @Id
  @GeneratedValue(strategy = GenerationType.IDENTITY)
  Long seq;

  @Column(name = "event_type")
  String eventType;

  @Column(name = "aggregate_type")
  String aggregateType;

  @Column(name = "aggregate_id")
  String aggregateId;

  String payload;

  OutboxEvent() {}

  OutboxEvent(String eventType, String aggregateType, String aggregateId, String payload) {
    this.eventType = eventType;
    this.aggregateType = aggregateType;
    this.aggregateId = aggregateId;
    this.payload = payload;
  }
}

from django.db import models


class Account(models.Model):
    id = models.TextField(primary_key=True)
    balance = models.BigIntegerField()

    class Meta:
        db_table = "accounts"
        managed = False


class Statement(models.Model):
    line = models.BigAutoField(primary_key=True)
    account = models.TextField()
    cents = models.BigIntegerField()
    balance = models.BigIntegerField()

    class Meta:
        db_table = "statements"
        managed = False


class OutboxEvent(models.Model):
    """The columns that this application sets. `sendoff init` owns the table."""

    seq = models.BigAutoField(primary_key=True)
    event_type = models.TextField()
    aggregate_type = models.TextField()
    aggregate_id = models.TextField()
    # Not a JSONField: the column is text, so that the bytes stay as they were written.
    payload = models.TextField()

    class Meta:
        db_table = "sendoff_events"
        managed = False

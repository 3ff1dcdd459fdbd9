// Bank writes events to sendoff's outbox and consumes them once, with pgx alone.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"log"
	"net/http"
	"os"
	"strconv"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

type deposited struct {
	Account string `json:"account"`
	Cents   int64  `json:"cents"`
	Balance int64  `json:"balance"`
}

// deposit is the writer: the change and its event commit together.
func deposit(ctx context.Context, db *pgxpool.Pool, event deposited) error {
	return pgx.BeginFunc(ctx, db, func(tx pgx.Tx) error {
		// The update comes first: its row lock puts the account's events in order.
		err := tx.QueryRow(ctx, `UPDATE accounts SET balance = balance + $2 WHERE id = $1 RETURNING balance`,
			event.Account, event.Cents).Scan(&event.Balance)
		if err != nil {
			return err
		}
		payload, err := json.Marshal(event)
		if err != nil {
			return err
		}
		_, err = tx.Exec(ctx, `INSERT INTO sendoff_events (event_type, aggregate_type, aggregate_id, payload)
			VALUES ('account.deposited', 'account', $1, $2)`, event.Account, string(payload))
		return err
	})
}

// record is the consumer: the event's id and its effect commit together.
func record(ctx context.Context, db *pgxpool.Pool, eventID string, event deposited) error {
	return pgx.BeginFunc(ctx, db, func(tx pgx.Tx) error {
		claim, err := tx.Exec(ctx, `INSERT INTO sendoff_inbox (consumer_name, event_id)
			VALUES ('statements', $1) ON CONFLICT DO NOTHING`, eventID)
		if err != nil || claim.RowsAffected() == 0 {
			return err
		}
		_, err = tx.Exec(ctx, `INSERT INTO statements (account, cents, balance) VALUES ($1, $2, $3)`,
			event.Account, event.Cents, event.Balance)
		return err
	})
}

// answer comes after the commit. The relay sends an event again after a 500.
func answer(w http.ResponseWriter, err error) {
	switch {
	case err == nil:
		w.WriteHeader(http.StatusNoContent)
	case errors.Is(err, pgx.ErrNoRows):
		w.WriteHeader(http.StatusNotFound)
	default:
		log.Print(err)
		w.WriteHeader(http.StatusInternalServerError)
	}
}

func main() {
	db, err := pgxpool.New(context.Background(), os.Getenv("DATABASE_URL"))
	if err != nil {
		log.Fatal(err)
	}
	http.HandleFunc("POST /accounts/{id}/deposit/{cents}", func(w http.ResponseWriter, r *http.Request) {
		cents, err := strconv.ParseUint(r.PathValue("cents"), 10, 32)
		if err != nil {
			http.NotFound(w, r)
			return
		}
		answer(w, deposit(r.Context(), db, deposited{Account: r.PathValue("id"), Cents: int64(cents)}))
	})
	http.HandleFunc("POST /events", func(w http.ResponseWriter, r *http.Request) {
		var event deposited
		var err error
		if r.Header.Get("ce-type") == "account.deposited" {
			if err = json.NewDecoder(r.Body).Decode(&event); err == nil {
				err = record(r.Context(), db, r.Header.Get("ce-id"), event)
			}
		}
		answer(w, err)
	})
	log.Fatal(http.ListenAndServe("127.0.0.1:"+os.Getenv("PORT"), nil))
}

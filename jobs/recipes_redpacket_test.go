package jobs_test

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/duetime/duetime/internal/testing/check"
	"github.com/duetime/duetime/jobs"
	"github.com/duetime/duetime/jobs/jobstest"
)

// A red packet is money that friends claim shares of. What is left after 24
// hours goes back to its sender, exactly once: the refund and the task's
// completion are one transaction. Claims and the refund take turns on the packet's row.

const redPacketTables = `
	CREATE TABLE wallets (owner text PRIMARY KEY, cents bigint NOT NULL CHECK (cents >= 0));
	CREATE TABLE packets (id text PRIMARY KEY, sender text NOT NULL, cents bigint NOT NULL CHECK (cents >= 0))`

var (
	refundPacket = jobs.Define[string]("refund-red-packet")

	errPacketEmpty = errors.New("the packet has too little left")
)

func refundKey(packet string) string { return "packet:" + packet + ":refund" }

func credit(ctx context.Context, tx pgx.Tx, owner string, cents int64) error {
	_, err := tx.Exec(ctx, `UPDATE wallets SET cents = cents + $2 WHERE owner = $1`, owner, cents)
	return err
}

func sendPacket(ctx context.Context, pool *pgxpool.Pool, id, sender string, cents int64) error {
	return pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, `INSERT INTO packets VALUES ($1, $2, $3)`, id, sender, cents); err != nil {
			return err
		}
		if _, err := refundPacket.Schedule(ctx, tx, id, jobs.Key(refundKey(id)), jobs.After(24*time.Hour)); err != nil {
			return err
		}
		return credit(ctx, tx, sender, -cents)
	})
}

func claimPacket(ctx context.Context, pool *pgxpool.Pool, id, friend string, cents int64) error {
	return pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
		var left int64
		err := tx.QueryRow(ctx, `UPDATE packets SET cents = cents - $2 WHERE id = $1 AND cents >= $2 RETURNING cents`, id, cents).Scan(&left)
		if errors.Is(err, pgx.ErrNoRows) {
			return errPacketEmpty
		} else if err != nil {
			return err
		}
		if err := credit(ctx, tx, friend, cents); err != nil || left > 0 {
			return err
		}
		_, err = jobs.Cancel(ctx, tx, refundKey(id))
		return err
	})
}

func refund(ctx context.Context, tx pgx.Tx, t jobs.Task[string]) error {
	var (
		sender string
		left   int64
	)
	if err := tx.QueryRow(ctx, `SELECT sender, cents FROM packets WHERE id = $1 FOR UPDATE`, t.Payload).Scan(&sender, &left); err != nil {
		return err
	}
	if _, err := tx.Exec(ctx, `UPDATE packets SET cents = 0 WHERE id = $1`, t.Payload); err != nil {
		return err
	}
	return credit(ctx, tx, sender, left)
}

func TestRecipeARedPacketsUnclaimedMoneyIsRefundedOnce(t *testing.T) {
	w := newWorld(t)
	w.exec(redPacketTables + `; INSERT INTO wallets VALUES ('sender', 1000), ('friend', 0), ('cousin', 0)`)
	balance := func(owner string) int { return w.count(`SELECT cents FROM wallets WHERE owner = $1`, owner) }
	runner := jobs.NewRunner(w.pool, jobs.Config{Lease: time.Minute, Logger: slog.New(slog.DiscardHandler)})
	refundPacket.HandleTx(runner, func(ctx context.Context, tx pgx.Tx, t jobs.Task[string]) error {
		if err := refund(ctx, tx, t); err != nil || t.Attempts > 1 {
			return err
		}
		panic("the first attempt breaks after it has moved the money")
	})

	check.ErrorContains(t, sendPacket(w.ctx, w.pool, "too-dear", "sender", 5000)) // The sender lacks the money.
	jobstest.RequireNotScheduled(t, w.pool, refundKey("too-dear"))

	check.OK(w, sendPacket(w.ctx, w.pool, "emptied", "sender", 100))
	check.OK(w, claimPacket(w.ctx, w.pool, "emptied", "cousin", 100))
	jobstest.RequireNotScheduled(t, w.pool, refundKey("emptied"))

	check.OK(w, sendPacket(w.ctx, w.pool, "new-year", "sender", 800))
	check.OK(w, claimPacket(w.ctx, w.pool, "new-year", "friend", 300))
	jobstest.RequireScheduled(t, w.pool, refundPacket, refundKey("new-year"), 24*time.Hour)
	jobstest.Advance(t, w.pool, runner, 23*time.Hour)
	check.Equal(w, "the sender's balance before the deadline", balance("sender"), 100)

	// Claims of a cent race the refund. Each cent goes one way or the other.
	var (
		claiming sync.WaitGroup
		claimed  atomic.Int64
	)
	claiming.Go(func() {
		for claimed.Load() < 499 && claimPacket(w.ctx, w.pool, "new-year", "friend", 1) == nil {
			claimed.Add(1)
		}
	})
	jobstest.Advance(t, w.pool, runner, 2*time.Hour)
	claiming.Wait()

	check.Equal(w, "attempts", jobstest.RequireState(t, w.pool, refundKey("new-year"), jobs.Succeeded).Attempts, 2)
	check.Equal(w, "the friend's balance", balance("friend"), 300+int(claimed.Load()))
	check.Equal(w, "the cousin's balance", balance("cousin"), 100)
	check.Equal(w, "the sender's balance", balance("sender"), 600-int(claimed.Load()))
	check.Equal(w, "a late claim", claimPacket(w.ctx, w.pool, "new-year", "friend", 1), errPacketEmpty)
}

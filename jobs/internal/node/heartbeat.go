package node

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/duetime/duetime/jobs/internal/store"
)

// beatsPerLease is how many heartbeats in a row may fail before the lease is lost.
const beatsPerLease = 6

var errClaimLost = errors.New("handed back: the reply to its claim was lost")

// heartbeat keeps the node's lease, squares the ledger with the database, and
// rescues the tasks of nodes that have lost theirs.
type heartbeat struct {
	node *Node
	pool *pgxpool.Pool

	// expiry fires when the lease may have run out, whether or not the database can be asked.
	expiry  *time.Timer
	expires atomic.Pointer[time.Time]
	// steadySince is when the present run of unbroken heartbeats began; zero during an outage.
	steadySince, last time.Time
	failing           atomic.Bool
	// strays were running on this node at the last beat, as the database saw it, but not in the ledger.
	strays map[store.Fence]bool

	mu        sync.Mutex
	orphans   []string        // tags of transactions whose connections broke
	epoch     context.Context // ends when the database is back from an outage
	recovered context.CancelFunc
}

// untilRecovery returns a context that ends when the database next returns
// from an outage. A statement that is still waiting then is on a dead connection.
func (h *heartbeat) untilRecovery() context.Context {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.epoch == nil || h.epoch.Err() != nil {
		h.epoch, h.recovered = context.WithCancel(context.Background())
	}
	return h.epoch
}

// untroubled waits for the next beat, and reports whether there has been no
// outage since untilRecovery returned epoch.
func (h *heartbeat) untroubled(epoch context.Context) bool {
	return sleep(epoch, 3*h.node.config.Lease/beatsPerLease/2, h.node.background.Done()) && !h.failing.Load()
}

func (h *heartbeat) recover() {
	h.node.config.Logger.Info("the database is back")
	h.node.alarm.lookSoon()
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.recovered != nil {
		h.recovered()
	}
}

func (h *heartbeat) run(ctx context.Context) {
	defer h.expiry.Stop()
	config := h.node.config
	for sleep(ctx, config.Lease/beatsPerLease, nil) {
		renewal, err := h.beat(ctx)
		wasSteady := !h.failing.Swap(err != nil)
		switch {
		case ctx.Err() != nil:
		case err != nil && wasSteady:
			config.Logger.Warn("the database is away; outcomes are kept until it returns", "error", err)
		case err == nil && !wasSteady:
			h.recover()
		// After an outage every lease has run out. The others get half a lease to renew theirs.
		case renewal.Rescue && time.Since(h.steadySince) >= config.Lease/2:
			if err := h.rescue(ctx); err != nil && ctx.Err() == nil {
				config.Logger.Warn("rescue failed", "error", err)
			}
		}
	}
}

func (h *heartbeat) beat(ctx context.Context) (store.Renewal, error) {
	n := h.node
	ctx, cancel := context.WithTimeout(ctx, max(n.config.Lease/3, 2*time.Second))
	defer cancel()

	sent := time.Now()
	lease := n.lease
	lease.Running = n.ledger.size()
	renewal, err := lease.Renew(ctx, h.pool)
	if err != nil {
		h.steadySince = time.Time{}
		return store.Renewal{}, err
	}
	if h.steadySince.IsZero() || time.Since(h.last) > n.config.Lease/2 {
		h.steadySince = time.Now()
	}
	h.last = sent

	// The lease is counted from when it was asked for, so it runs out here before it does there.
	h.expires.Store(new(sent.Add(n.config.Lease)))
	remaining := n.config.Lease - time.Since(sent)
	if h.expiry == nil {
		h.expiry = time.AfterFunc(remaining, func() { n.ledger.interrupt(errLeaseLost) })
	} else {
		h.expiry.Reset(remaining)
	}
	h.square(renewal)
	h.endOrphans(ctx)
	if renewal.Dependants {
		n.nudge(store.DependantsDuty)
	}
	return renewal, nil
}

func (h *heartbeat) lapsed() bool { return time.Now().After(*h.expires.Load()) }

// checkLease interrupts all work if the lease has run out. On a node that has
// just thawed, the timer that would do so may not have had its turn.
func (h *heartbeat) checkLease() {
	if h.lapsed() {
		h.node.ledger.interrupt(errLeaseLost)
	}
}

// square acts on what the database believes this node to be running.
func (h *heartbeat) square(renewal store.Renewal) {
	ledger := h.node.ledger
	if !renewal.Alive {
		ledger.interrupt(errLeaseLost)
		h.node.alarm.lookSoon() // Claims were refused meanwhile.
	}
	strays := make(map[store.Fence]bool)
	for _, row := range renewal.Running {
		fence := store.NewFence(row.ID, row.StartedAt)
		switch {
		case ledger.holds(fence):
			if row.Stop {
				ledger.stop(row.ID) // in case the notification was lost
			}
		case !h.strays[fence]:
			strays[fence] = true // Most likely it has just finished, or its claim is on the way.
		default:
			if ledger.settle(); !ledger.holds(fence) {
				h.node.finisher.submit(interrupted(fence, errClaimLost))
			}
		}
	}
	h.strays = strays
}

// orphan notes a transaction whose connection broke. The server may not have
// noticed, and would then keep its locks for as long as this node lives.
func (h *heartbeat) orphan(tag string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.orphans = append(h.orphans, tag)
}

func (h *heartbeat) endOrphans(ctx context.Context) {
	h.mu.Lock()
	orphans := h.orphans
	h.orphans = nil
	h.mu.Unlock()
	for _, tag := range orphans {
		if store.EndSessions(ctx, h.pool, tag) != nil {
			h.orphan(tag)
		}
	}
}

func (h *heartbeat) rescue(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, statementTimeout)
	defer cancel()
	rescued, err := store.Rescue(ctx, h.pool)
	if rescued > 0 {
		h.node.config.Logger.Warn("ended attempts whose node died or whose report never came", "attempts", rescued)
		h.node.alarm.lookSoon()
	}
	return err
}

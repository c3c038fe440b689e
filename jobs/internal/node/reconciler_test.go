package node

import (
	"context"
	"slices"
	"testing"

	"github.com/duetime/duetime/jobs/internal/store"
)

func claimOne(t *testing.T, set *inFlight, id int64) *heldAttempt {
	claim, ok := set.beginClaim()
	if !ok {
		t.Fatal("the claim was refused")
	}
	return claim.admit([]*store.Task{{ID: id, StartedAt: &noon}})[0]
}

func TestOnlyAnAttemptWhoseClaimWasLostIsHandedBack(t *testing.T) {
	const held, justEnded, slowReply, lostReply = 1, 2, 3, 4
	set := newInFlight(t.Context())
	claimOne(t, set, held)
	slow, _ := set.beginClaim()

	var handedBack []int64
	reads := 0
	r := reconciler{inFlight: set, handBack: func(o store.Outcome) { handedBack = append(handedBack, o.ID) }}
	r.running = func(_ context.Context, tasks []int64) (running []store.Fence, _ error) {
		if reads++; reads == 1 {
			tasks = []int64{held, justEnded, slowReply, lostReply}
		} else {
			tasks = slices.DeleteFunc(tasks, func(id int64) bool { return id == justEnded })
		}
		if reads == 2 {
			go slow.admit([]*store.Task{{ID: slowReply, StartedAt: &noon}})
		}
		for _, id := range tasks {
			running = append(running, store.NewFence(id, noon))
		}
		return running, nil
	}
	if err := r.runOnce(t.Context()); err != nil || !slices.Equal(handedBack, []int64{lostReply}) {
		t.Errorf("handed back %v (%v), want only %d", handedBack, err, lostReply)
	}
}

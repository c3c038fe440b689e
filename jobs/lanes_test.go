package jobs_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/duetime/duetime/internal/testing/check"
	"github.com/duetime/duetime/jobs"
)

func (w *world) addToLane(lane string, count int, due jobs.Due) {
	w.Helper()
	specs := make([]jobs.Spec, count)
	for i := range specs {
		specs[i] = jobs.Spec{Executor: "remind", Due: due, Content: jobs.Content{Lane: lane}}
	}
	w.addSpecs(specs...)
}

func TestFullLaneHoldsNoWorkerAndUsesNoAttempt(t *testing.T) {
	w := newWorld(t)
	release := w.startHolding(jobs.Config{LaneLimit: 3})
	w.addToLane("slow", 100, jobs.Due{})
	w.addToLane("quick", 40, jobs.Due{})

	w.awaitSucceeded(40)
	check.Equal(w, "slow tasks begun", w.count(`SELECT count(*) FROM duetime.river_job WHERE lane = 'slow' AND attempt > 0`), 3)
	release()
	w.awaitSucceeded(140)
}

func TestTaskDatedWithinAFullLanesBacklogIsFound(t *testing.T) {
	for _, deaf := range []bool{false, true} {
		t.Run(fmt.Sprint("NoListen=", deaf), func(t *testing.T) {
			w := newWorld(t)
			release := w.startHolding(jobs.Config{LaneLimit: 3, NoListen: deaf})
			defer release()
			w.addToLane("slow", 100, jobs.At(time.Now().Add(-time.Hour)))
			w.addToLane("quick", 1, jobs.Due{})
			w.awaitSucceeded(1)

			w.addToLane("quick", 1, jobs.At(time.Now().Add(-time.Minute)))
			w.awaitSucceeded(2)
		})
	}
}

func TestTasksThatFallDueBehindAFullLaneAreEachFound(t *testing.T) {
	w := newWorld(t)
	release := w.startHolding(jobs.Config{LaneLimit: 3})
	defer release()
	w.addToLane("slow", 100, jobs.Due{})
	for i := range 10 {
		w.addToLane("quick", 5, jobs.After(time.Duration(10-i)*30*time.Millisecond))
	}
	w.awaitSucceeded(50)
}

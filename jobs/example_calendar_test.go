package jobs_test

import (
	"context"
	"fmt"
	"time"

	"github.com/duetime/duetime/jobs"
	"github.com/duetime/duetime/jobs/calendar"
)

// A task with a calendar is stored at its next open instant: no messages from 22:00 to 08:00.
func ExampleCalendar() {
	ctx := context.Background()
	pool, stop := exampleDatabase(ctx)
	defer stop()

	_, _, err := calendar.Put(ctx, pool, calendar.Spec{Name: "daytime", Timezone: "UTC", Hours: "08:00-22:00"})
	exitIf(err)

	midnight := time.Now().Truncate(24 * time.Hour).Add(24 * time.Hour)
	task, err := Remind.Schedule(ctx, pool, "your parcel has left", jobs.At(midnight), jobs.Calendar("daytime"))
	exitIf(err)
	fmt.Println(task.RunAt.Format(time.TimeOnly))
	// Output: 08:00:00
}

// Working days are a calendar's open days.
func ExampleWorkingDays() {
	ctx := context.Background()
	pool, stop := exampleDatabase(ctx)
	defer stop()

	_, _, err := calendar.Put(ctx, pool, calendar.Spec{Name: "payday", Weekdays: []time.Weekday{time.Friday}, Closed: []string{"*-12-25"}})
	exitIf(err)

	task, err := Remind.Schedule(ctx, pool, "pay the seller", jobs.Calendar("payday"), jobs.WorkingDays(2))
	exitIf(err)
	fmt.Println(task.RunAt.Weekday(), task.RunAt.Sub(task.CreatedAt) > 7*24*time.Hour)
	// Output: Friday true
}

// Package schedule runs recurring work: by a cron expression, at a fixed rate,
// or with a fixed pause between runs.
//
// Declare a schedule at each start. Declaring it again changes nothing:
//
//	task, err := Sweep.Spec(Options{})
//	_, _, err = schedule.Put(ctx, pool, schedule.Spec{Name: "sweep", Cron: "0 3 * * *", Timezone: "Asia/Shanghai", Task: task})
//
// and have the nodes fire them:
//
//	schedule.Plan(runner)
//
// Each firing is an ordinary task, made once in the cluster some 50 ms before
// it is due. Its key is the schedule's name, @ and the instant, such as
// sweep@2027-01-01T19:00:00.000Z; a shard's ends in :0, :1 and so on, and that
// of [Spec.Then] in :then. So a caller's key prefix confines its schedules too.
// [Runs] selects a schedule's tasks. Nothing that happens to them ends it.
// [Firings] lists what has become of each firing, the skipped ones too.
package schedule

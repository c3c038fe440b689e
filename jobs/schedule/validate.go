package schedule

import (
	"cmp"
	"encoding/json"
	"net/mail"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/duetime/duetime/jobs"
)

func (s Spec) validate() error {
	given := 0
	for _, set := range []bool{s.Cron != "", s.Every != 0, s.AfterEach != 0, s.Manual} {
		if set {
			given++
		}
	}
	switch {
	case given != 1:
		return jobs.Invalid("cron", "give exactly one of cron, every, after_each and manual")
	case s.Manual && (!s.StartAt.IsZero() || !s.EndAt.IsZero() || s.InitialDelay != 0):
		return jobs.Invalid("manual", "cannot be given together with start_at, initial_delay or end_at")
	case s.Dialect != "" && s.Cron == "":
		return jobs.Invalid("dialect", "means nothing without cron")
	case s.WhenClosed != "" && s.Calendar == "":
		return jobs.Invalid("when_closed", "means nothing without calendar")
	case !s.StartAt.IsZero() && s.InitialDelay != 0:
		return jobs.Invalid("initial_delay", "cannot be given together with start_at")
	case s.Shards < PerInstance || s.Shards > MaxShards:
		return jobs.Invalid("shards", "must be 1 to %d, and is %d", MaxShards, s.Shards)
	case s.Shards == PerInstance && s.Task.Executor != xxlJob:
		return jobs.Invalid("shards", `"instances" counts the executors of an xxl-job app, so it needs the executor %s`, xxlJob)
	}
	err := cmp.Or(
		checkCopies(s.Shards, s.Task.RawPayload), checkText("description", s.Description), checkAddresses(s.AlertEmail),
		checkPeriod("every", s.Every, minPeriod), checkPeriod("after_each", s.AfterEach, minPeriod), checkPeriod("initial_delay", s.InitialDelay, 0),
		checkYear("start_at", s.StartAt), checkYear("end_at", s.EndAt),
		checkChoice("when_closed", s.WhenClosed, ClosedSkip, ClosedNext),
		checkChoice("misfire", s.Misfire, MisfireOnce, MisfireSkip, MisfireAll),
		checkChoice("overlap", s.Overlap, OverlapSkip, OverlapQueue, OverlapReplace, OverlapAllow),
		jobs.Within("task", checkTask(s.Task, nil)),
	)
	if err == nil && s.Then != nil {
		err = jobs.Within("then", checkTask(*s.Then, []string{"its shards"}))
	}
	return err
}

func checkCopies(shards int, payload json.RawMessage) error {
	if shards*len(payload) > maxFiring {
		return jobs.Refusal(jobs.ErrTooLarge, "too_large", "shards",
			"%d copies of the payload are over the limit of %d MiB", shards, maxFiring>>20)
	}
	return nil
}

func checkText(field, text string) error {
	switch {
	case len(text) > maxText:
		return jobs.Invalid(field, "%d bytes is over the limit of %d", len(text), maxText)
	case !utf8.ValidString(text) || strings.Contains(text, "\x00"):
		return jobs.Invalid(field, "is not UTF-8 text")
	}
	return nil
}

func checkAddresses(addresses string) error {
	if err := checkText("alert_email", addresses); err != nil || addresses == "" {
		return err
	}
	if _, err := mail.ParseAddressList(addresses); err != nil {
		return jobs.Invalid("alert_email", "%.80q is not addresses with commas between them: %v", addresses, err)
	}
	return nil
}

func checkPeriod(field string, d, least time.Duration) error {
	if d != 0 && (d < least || d > maxPeriod) {
		return jobs.Invalid(field, "%s is not between %s and ten years", d, least)
	}
	return nil
}

func checkYear(field string, t time.Time) error {
	if year := t.UTC().Year(); !t.IsZero() && (year < 1970 || year > 2200) {
		return jobs.Invalid(field, "the year %d is taken for a mistake", year)
	}
	return nil
}

func checkChoice[T ~string](field string, value T, choices ...T) error {
	if value != "" && !slices.Contains(choices, value) {
		return jobs.Invalid(field, "%.80q is not one of %q", value, choices)
	}
	return nil
}

// checkTask checks a template whose tasks will wait for after.
func checkTask(task jobs.Spec, after []string) error {
	for _, field := range []struct {
		name string
		set  bool
	}{
		{"key", task.Key != ""}, {"group", task.Group != ""}, {"run_at", task.Due != jobs.Due{}}, {"after", len(task.After) > 0},
		{"on_conflict", task.OnConflict != ""}, {"node", task.Node != ""}, {"shard", task.Shard != jobs.Shard{}},
	} {
		if field.set {
			return jobs.Invalid(field.name, "is set by the schedule, for each firing: leave it out")
		}
	}
	task.After = after
	return task.Validate()
}

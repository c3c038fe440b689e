// Package jobtable reads xxl-job's table of jobs, as MySQL's tools save it, and works out the schedules that stand for them.
package jobtable

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// The columns of the manual's query, for a file with no header: those of
// xxl_job_info in the order that xxl-job creates them, and then the group's.
const (
	sharedColumns = ` executor_route_strategy executor_handler executor_param executor_block_strategy executor_timeout executor_fail_retry_count
		glue_type glue_source glue_remark glue_updatetime child_jobid trigger_status trigger_last_time trigger_next_time app_name address_type address_list`
	columnsOf22 = `id job_group job_cron job_desc add_time update_time author alarm_email` + sharedColumns
	columnsOf23 = `id job_group job_desc add_time update_time author alarm_email schedule_type schedule_conf misfire_strategy` + sharedColumns
)

const useTheQuery = "save the result of the query in docs/xxl-job.md"

var (
	// Each of these captures the separator.
	headerLine = regexp.MustCompile(`(?i)^.*(?:\bexecutor_handler"? *([\t,;|])|([\t,;|]) *"?executor_handler\b)`)
	firstRow   = regexp.MustCompile(`^"?\d+"?([\t,;|])`)
)

// A Table is a file's jobs.
type Table struct {
	jobs    []job
	columns []string
}

// Read reads a whole file, and refuses it if any row is not a job's. An empty format is worked out from the text.
func Read(text string, format Format) (Table, error) {
	s, headed, err := findStart(text)
	if err != nil {
		return Table{}, err
	}
	records, err := s.recordsIn(format, headed)
	if err != nil {
		return Table{}, err
	}
	var t Table
	if headed {
		t.columns, records = namesOf(records[0].cells), records[1:]
	} else if t.columns, err = usualColumns(records[0].cells); err != nil {
		return t, err
	}
	if err := t.checkColumns(); err != nil {
		return t, err
	}

	lines := make(map[int64]int)
	for _, r := range records {
		j, err := jobOf(t.columns, r.cells)
		if err != nil {
			return t, fmt.Errorf("line %d: %w", r.line, err)
		} else if first, repeated := lines[j.id]; repeated {
			return t, fmt.Errorf("line %d: job %d is on line %d too", r.line, j.id, first)
		}
		lines[j.id], t.jobs = r.line, append(t.jobs, j)
	}
	if len(t.jobs) == 0 {
		return t, errors.New("the file holds no job")
	}
	return t, nil
}

// findStart returns a scanner at the header, or at the first row if there is none. What comes before, such as a warning, is passed over.
func findStart(text string) (s scanner, headed bool, err error) {
	s = scanner{text: text, line: 1}
	for line := range strings.Lines(text) {
		if match := headerLine.FindStringSubmatch(line); match != nil {
			s.separator = cmp.Or(match[1], match[2])[0]
			return s, true, nil
		} else if match := firstRow.FindStringSubmatch(line); match != nil {
			s.separator = match[1][0]
			return s, false, nil
		}
		s.skip(line)
	}
	return s, false, errors.New("the file has no column executor_handler, and no row that starts with an id: " + useTheQuery)
}

// recordsIn reads the text in the given format, or else in the likeliest one that fits all of it.
func (s scanner) recordsIn(format Format, headed bool) ([]record, error) {
	formats := []Format{CSV, Outfile}
	if !headed || strings.Contains(s.text, string(s.separator)+`\N`+string(s.separator)) {
		formats = []Format{Outfile, CSV}
	}
	if s.guessed = format == ""; !s.guessed {
		formats = []Format{format}
	} else if s.separator == '\t' {
		formats = append([]Format{Batch}, formats...)
	} else {
		formats = append(formats, Batch)
	}
	var likeliest error
	for _, s.format = range formats {
		records, err := s.records()
		if err == nil {
			return records, nil
		} else if likeliest == nil || errors.Is(likeliest, errOtherFormat) {
			likeliest = err
		}
	}
	return nil, likeliest
}

func namesOf(header []string) (names []string) {
	for _, cell := range header {
		names = append(names, strings.ToLower(strings.TrimSpace(cell)))
	}
	return names
}

// usualColumns names the cells of a row that has no header. The group's last two may be left out.
func usualColumns(cells []string) ([]string, error) {
	for _, layout := range []string{columnsOf23, columnsOf22} {
		columns := strings.Fields(layout)
		if len(cells) != len(columns) && len(cells) != len(columns)-2 {
			continue
		} else if glue := cells[slices.Index(columns, "glue_type")]; glue == "BEAN" || strings.HasPrefix(glue, "GLUE_") {
			return columns[:len(cells)], nil
		}
	}
	return nil, fmt.Errorf("the file has no header, and its %d columns are not in xxl-job's usual order: %s, with the columns' names", len(cells), useTheQuery)
}

func (t Table) has(column string) bool { return slices.Contains(t.columns, column) }

func (t Table) checkColumns() error {
	needed := []string{"id", "app_name", "executor_handler"}
	if t.has("schedule_type") || !t.has("job_cron") {
		needed = append(needed, "schedule_type", "schedule_conf")
	}
	if missing := slices.DeleteFunc(needed, t.has); len(missing) > 0 {
		return fmt.Errorf("the file lacks %s: %s", strings.Join(missing, " and "), useTheQuery)
	}
	return nil
}

// absentColumns lists those that a job can do without, but that would have been carried over.
func (t Table) absentColumns() []string {
	wanted := strings.Fields(`job_desc alarm_email executor_route_strategy executor_param executor_block_strategy executor_timeout
		executor_fail_retry_count glue_type glue_source child_jobid trigger_status address_type address_list`)
	if t.has("schedule_type") {
		wanted = append(wanted, "misfire_strategy")
	}
	return slices.DeleteFunc(wanted, t.has)
}

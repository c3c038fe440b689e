package web

import (
	"cmp"
	"fmt"
	"maps"
	"net"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/duetime/duetime/app/request"
	"github.com/duetime/duetime/jobs"
)

// maxGroups is how many groups of each sort are shown.
const maxGroups = 30

// A group is failures that one filter selects.
type group struct {
	Name   string
	Filter request.Filter
	Count  int
	Latest string // error
}

// Link is the path of the group's list.
func (g group) Link() string { return listLink(g.Filter) }

// A grouping is the largest groups of one sort, and how many others there are.
type grouping struct {
	Groups []group
	Others int
}

type failurePage struct {
	Retrying          bool
	Count             int
	Partial           bool // only the latest were grouped
	Receivers, Causes grouping
}

func (s *site) listFailures(v *visit) (view, error) {
	p, all := failurePage{Retrying: v.param("retrying") != ""}, request.Filter{State: jobs.Failed}
	if p.Retrying {
		all = request.Filter{State: jobs.Pending, Retrying: "true"}
	}
	filter, err := all.Parse(s.Rules)
	if err != nil {
		return view{}, err
	}
	tasks, more, err := jobs.Survey(v.Context(), s.Pool, filter)
	p.Count, p.Partial, p.Receivers, p.Causes = len(tasks), more, byReceiver(tasks, all), byCause(tasks, all)
	return view{template: "failures", Section: "failures", Title: v.t("Failures"), Data: p, Refresh: 5 * time.Second}, err
}

// groupBy puts each task in the group that groupOf names, if any. The tasks come latest first.
func groupBy(tasks []jobs.Info, groupOf func(jobs.Info) group) grouping {
	groups := map[request.Filter]group{}
	for _, task := range tasks {
		if g := groupOf(task); g.Name != "" {
			known := groups[g.Filter]
			g.Count, g.Latest = known.Count+1, cmp.Or(known.Latest, task.LastError)
			groups[g.Filter] = g
		}
	}
	sorted := slices.SortedFunc(maps.Values(groups), largestFirst)
	return grouping{sorted[:min(len(sorted), maxGroups)], max(len(sorted)-maxGroups, 0)}
}

func largestFirst(a, b group) int { return cmp.Or(b.Count-a.Count, cmp.Compare(a.Name, b.Name)) }

// byReceiver groups callbacks by endpoint or host, and other tasks by executor.
func byReceiver(tasks []jobs.Info, all request.Filter) grouping {
	lanes := map[string]bool{}
	for _, task := range tasks {
		lanes[task.Lane] = true
	}
	return groupBy(tasks, func(task jobs.Info) group {
		filter := all
		switch host, _, err := net.SplitHostPort(task.Lane); {
		case task.Endpoint != "":
			filter.Endpoint = task.Endpoint
		case task.Executor != request.DefaultExecutor:
			filter.Executor = task.Executor
		case err == nil && lanes[host]: // A filter without a port takes in every port.
			filter.Host = host
		default:
			filter.Host = task.Lane
		}
		return group{Name: cmp.Or(filter.Endpoint, filter.Executor, filter.Host), Filter: filter}
	})
}

func byCause(tasks []jobs.Info, all request.Filter) grouping {
	errors := map[string]int{}
	for _, task := range tasks {
		errors[strings.ToLower(task.LastError)]++
	}
	causes := groupBy(tasks, func(task jobs.Info) group {
		filter := all
		filter.Error = causeOf(task.LastError)
		return group{Name: filter.Error, Filter: filter}
	})
	// The list that a group leads to has every error with that text in it, so those are what is counted.
	for i, g := range causes.Groups {
		causes.Groups[i].Count = 0
		for text, count := range errors {
			if strings.Contains(text, strings.ToLower(g.Name)) {
				causes.Groups[i].Count += count
			}
		}
	}
	slices.SortFunc(causes.Groups, largestFirst)
	return causes
}

// particular matches what differs between errors of one cause: quoted text, and words with a long number in them.
var particular = regexp.MustCompile(`"[^"]*"?|[!-~]*\d{4}[!-~]*|[[:cntrl:]]`)

// causeOf returns the part of an error that others of its cause share: the longest plain stretch of its last clause that has one.
func causeOf(text string) string {
	const shortest = 6
	var best string
	for _, clause := range slices.Backward(strings.Split(text, ": ")) {
		for _, stretch := range particular.Split(clause, -1) {
			if stretch = strings.Trim(stretch, " :,;()"); len(stretch) > len(best) {
				best = stretch
			}
		}
		if len(best) >= shortest {
			break
		}
	}
	return strings.TrimSpace(fmt.Sprintf("%.60s", best))
}

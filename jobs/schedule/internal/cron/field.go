package cron

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/duetime/duetime/internal/message"
)

const firstYear, lastYear = 1970, 2199

// A set holds numbers from 0 to 63.
type set uint64

func (s *set) add(n int) { *s |= 1 << n }

func has(s set, n int) bool { return s&(1<<n) != 0 }

// A field describes the values of one position in an expression.
type field struct {
	name        string
	min, max    int
	named       func(name string) (int, bool) // nil if values have no names
	zeroToSeven bool                          // Sunday is both 0 and 7, though one of them is outside min to max
}

// set reads a list of ranges.
func (f field) set(text string) (set, error) {
	var s set
	err := f.each(text, s.add)
	return s, err
}

// each calls add with every value in a list of ranges, such as 1,5-9,20/10.
func (f field) each(text string, add func(int)) error {
	size := f.max - f.min + 1
	for item := range strings.SplitSeq(text, ",") {
		from, to, step, err := f.span(item)
		if err != nil {
			return err
		}
		if to < from { // wraps around, as 22-2 and FRI-MON do
			to += size
		}
		for n := from; n <= to; n += step {
			add(f.min + (n-f.min+size)%size)
		}
	}
	return nil
}

func (f field) span(item string) (from, to, step int, err error) {
	bounds, stepText, stepped := strings.Cut(item, "/")
	step = 1
	if stepped {
		// A longer step, as in */90 minutes, would not mean what it seems to.
		step, err = field{name: f.name + " step", min: 1, max: f.max - f.min + 1}.value(stepText)
		if err != nil {
			return 0, 0, 0, err
		}
	}
	if isAny(bounds) || stepped && bounds == "" {
		return f.min, f.max, step, nil
	}

	first, last, ranged := strings.Cut(bounds, "-")
	from, err = f.value(first)
	switch {
	case err == nil && ranged:
		to, err = f.value(last)
	case stepped:
		to = f.max
	default:
		to = from
	}
	return from, to, step, err
}

func (f field) value(text string) (int, error) {
	var orName string
	if f.named != nil {
		if n, ok := f.named(text); ok {
			return n, nil
		}
		orName = "a name or "
	}
	lowest, highest := f.min, f.max
	if f.zeroToSeven {
		lowest, highest = 0, 7
	}
	n, err := strconv.ParseUint(text, 10, 16)
	if err != nil || int(n) < lowest || int(n) > highest {
		return 0, message.Errorf("%s %q is not %sa number from %d to %d", f.name, text, orName, lowest, highest)
	}
	return int(n), nil
}

func isName(text string, of fmt.Stringer) bool {
	return strings.EqualFold(text, of.String()) || strings.EqualFold(text, of.String()[:3])
}

func monthNamed(name string) (int, bool) {
	for month := time.January; month <= time.December; month++ {
		if isName(name, month) {
			return int(month), true
		}
	}
	return 0, false
}

func parseYears(text string) ([]int, error) {
	if isAny(text) {
		return nil, nil
	}
	f := field{name: "year", min: firstYear, max: lastYear}
	var years []int
	for item := range strings.SplitSeq(text, ",") {
		from, to, step, err := f.span(item)
		if err != nil || to < from {
			return nil, cmp.Or(err, message.Errorf("years %q run backwards", item))
		}
		for year := from; year <= to; year += step {
			years = append(years, year)
		}
	}
	slices.Sort(years)
	return slices.Compact(years), nil
}

// Package chart lays figures out for an SVG whose view box is 100 by 100.
package chart

import (
	"fmt"
	"math"
	"strings"
)

// Point is one period's figures, one for each series.
type Point struct {
	Label  string    // on the horizontal axis
	Title  string    // shown on hover
	Link   string    // may be empty
	Values []float64 // none, if nothing was measured
}

// Chart is ready to draw.
type Chart struct {
	Columns []Column
	Lines   []string // a path for each series
	X, Y    []string // evenly spaced labels, from the left and from the top
}

// Column is the full height of the chart over one point.
type Column struct {
	Point
	X, Width float64
	Bars     []Bar
}

// Bar is one series' part of a column.
type Bar struct{ X, Y, Width, Height float64 }

// Bars stacks each point's values. A value above zero is always tall enough to see.
func Bars(points []Point, label func(float64) string) Chart {
	c, top := frame(points, label, func(sum, value float64) float64 { return sum + value })
	for i := range c.Columns {
		column, y := &c.Columns[i], 100.0
		for _, value := range column.Values {
			height := 100 * value / top
			if value > 0 {
				height = max(height, 1.5)
			}
			y -= height
			column.Bars = append(column.Bars, Bar{round(column.X + column.Width*0.15), round(y), round(column.Width * 0.7), round(height)})
		}
	}
	return c
}

// Lines joins the values of each series, with a gap where nothing was measured.
func Lines(points []Point, series int, label func(float64) string) Chart {
	c, top := frame(points, label, math.Max)
	for s := range series {
		var path strings.Builder
		for i, column := range c.Columns {
			if column.Values == nil {
				continue
			}
			x, y := column.X+column.Width/2, 100-100*column.Values[s]/top
			if i == 0 || points[i-1].Values == nil {
				fmt.Fprintf(&path, "M%.2f %.2f", x-column.Width/4, y) // so that a lone point shows
			}
			fmt.Fprintf(&path, "L%.2f %.2f", x, y)
		}
		c.Lines = append(c.Lines, path.String())
	}
	return c
}

func frame(points []Point, label func(float64) string, combine func(a, b float64) float64) (c Chart, top float64) {
	width := 100 / float64(len(points))
	for i, point := range points {
		height := 0.0
		for _, value := range point.Values {
			height = combine(height, value)
		}
		top = max(top, height)
		c.Columns = append(c.Columns, Column{Point: point, X: round(float64(i) * width), Width: round(width)})
	}
	top = ceiling(top)
	c.X = []string{points[0].Label, points[len(points)/2].Label, points[len(points)-1].Label}
	c.Y = []string{label(top), label(top / 2), label(0)}
	return c, top
}

// ceiling returns a round number, no less than value, whose half is whole.
func ceiling(value float64) float64 {
	for power := 1.0; ; power *= 10 {
		for _, step := range []float64{2, 4, 6, 8, 10} {
			if step*power >= value {
				return step * power
			}
		}
	}
}

func round(x float64) float64 { return math.Round(x*100) / 100 }

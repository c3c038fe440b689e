package chart

import (
	"fmt"
	"slices"
	"testing"
)

func label(value float64) string { return fmt.Sprint(value) }

func TestBarsStackUnderARoundTopAndOneFailureStillShows(t *testing.T) {
	c := Bars([]Point{{Values: []float64{300, 1}}, {}}, label)
	if want := []string{"400", "200", "0"}; !slices.Equal(c.Y, want) {
		t.Errorf("the axis is %v, want %v", c.Y, want)
	}
	if want := []Bar{{7.5, 25, 35, 75}, {7.5, 23.5, 35, 1.5}}; !slices.Equal(c.Columns[0].Bars, want) {
		t.Errorf("the bars are %v, want %v", c.Columns[0].Bars, want)
	}
}

func TestALineBreaksWhereNothingWasMeasured(t *testing.T) {
	c := Lines([]Point{{Values: []float64{1}}, {Values: []float64{2}}, {}, {Values: []float64{0}}}, 1, label)
	if want := "M6.25 50.00L12.50 50.00L37.50 0.00M81.25 100.00L87.50 100.00"; c.Lines[0] != want {
		t.Errorf("the line is %s, want %s", c.Lines[0], want)
	}
}

package chart

import (
	"fmt"
	"testing"

	"github.com/duetime/duetime/internal/testing/check"
)

func label(value float64) string { return fmt.Sprint(value) }

func TestBarsStackUnderARoundTopAndOneFailureStillShows(t *testing.T) {
	c := Bars([]Point{{Values: []float64{300, 1}}, {}}, label)
	check.Equal(t, "the axis", c.Y, []string{"400", "200", "0"})
	check.Equal(t, "the bars", c.Columns[0].Bars, []Bar{{7.5, 25, 35, 75}, {7.5, 23.5, 35, 1.5}})
}

func TestALineBreaksWhereNothingWasMeasured(t *testing.T) {
	c := Lines([]Point{{Values: []float64{1}}, {Values: []float64{2}}, {}, {Values: []float64{0}}}, 1, label)
	check.Equal(t, "the line", c.Lines[0], "M6.25 50.00L12.50 50.00L37.50 0.00M81.25 100.00L87.50 100.00")
}

package store

import "encoding/json"

// Options are the settings that a caller chooses for a task, in their stored
// format. This is their one description: a job's [Metadata] embeds it, and a
// schedule's template holds it whole.
//
// It must stay comparable, since a schedule is compared with its stored self to
// tell whether a declaration changes it. A zero field stands for the default, and is not stored.
type Options struct {
	Retry        Retry  `json:"retry,omitzero"`
	Timeout      Micros `json:"timeout_us,omitempty"`
	ExpiresAfter Micros `json:"expires_after_us,omitempty"`
	Serial       string `json:"serial,omitempty"`
	Limit        Limit  `json:"limit,omitzero"`
	Calendar     string `json:"calendar,omitempty"`
}

// Limit is the stored format of a limit by key.
type Limit struct {
	Key         string  `json:"key"`
	Concurrency int     `json:"concurrency,omitempty"`
	Rate        float64 `json:"rate,omitempty"`
}

// Retry is the stored format of a retry policy. The SQL functions hold the defaults.
type Retry struct {
	MaxAttempts int    `json:"max_attempts,omitempty"`
	Backoff     string `json:"backoff,omitempty"`
	Delay       Micros `json:"delay_us,omitempty"`
	MaxDelay    Micros `json:"max_delay_us,omitempty"`
	Delays      Ladder `json:"delays_us,omitempty"`
}

// Ladder is a list of waits, held as its JSON so that it is comparable.
type Ladder string

// NewLadder returns the empty Ladder for no waits.
func NewLadder(waits []Micros) Ladder {
	if len(waits) == 0 {
		return ""
	}
	return Ladder(encode(waits))
}

// Waits is the inverse of [NewLadder].
func (l Ladder) Waits() []Micros {
	if l == "" {
		return nil
	}
	var waits []Micros
	_ = json.Unmarshal([]byte(l), &waits) // NewLadder has written it.
	return waits
}

// MarshalJSON writes the list.
func (l Ladder) MarshalJSON() ([]byte, error) { return json.Marshal(l.Waits()) }

// UnmarshalJSON reads a list, however it is spaced.
func (l *Ladder) UnmarshalJSON(text []byte) error {
	var waits []Micros
	err := json.Unmarshal(text, &waits)
	*l = NewLadder(waits)
	return err
}

package request

// QueueSettings declares a queue.
type QueueSettings struct {
	Rate *float64 `json:"rate,omitempty" nullable:"false" minimum:"0" doc:"As in PATCH. Without it, the rate stays as it is."`
}

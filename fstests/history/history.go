// Package history records concurrent calls, and checks that they are linearizable.
package history

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/anishathalye/porcupine"
)

const checkTimeout = time.Minute

// State is a few numbers, to which each kind of history gives its own meaning.
type State [3]int

// Operation is a call on a mount, and what it must do to the state and return.
type Operation struct {
	Name string
	// Alone marks a change that must not overlap other calls on its mount.
	Alone bool
	Call  func() (any, error)
	Model func(*State) any
}

// Run makes the call. An error is its output.
func (op Operation) Run(client int, began time.Time) porcupine.Operation {
	start := time.Since(began)
	output, err := op.Call()
	if err != nil {
		output = err
	}
	return porcupine.Operation{ClientId: client, Input: op, Output: output, Call: int64(start), Return: int64(time.Since(began))}
}

type unknown struct{}

// Unanswered is for a call that was cut short: it takes effect at any later time, or never.
func Unanswered(op porcupine.Operation) porcupine.Operation {
	op.Output, op.Return = unknown{}, math.MaxInt64
	return op
}

var sequential = porcupine.Model{
	Init: func() any { return State{} },
	Step: func(before, input, output any) (bool, any) {
		s := before.(State)
		want := input.(Operation).Model(&s)
		return want == output || output == unknown{}, s
	},
}

// Check fails with the operations around the end of the longest order that works.
func Check(history []porcupine.Operation) error {
	slices.SortFunc(history, func(x, y porcupine.Operation) int { return cmp.Compare(x.Call, y.Call) })
	result, info := porcupine.CheckOperationsVerbose(sequential, history, checkTimeout)
	if result == porcupine.Ok {
		return nil
	}
	reached, text := 0, ""
	for _, order := range info.PartialLinearizations()[0] {
		reached = max(reached, len(order))
	}
	for _, op := range history[max(0, reached-12):min(len(history), reached+8)] {
		text += fmt.Sprintf("\n%d-%d µs, client %d: %s = %v", op.Call/1000, op.Return/1000, op.ClientId, op.Input.(Operation).Name, op.Output)
	}
	return fmt.Errorf("the history is not shown to be linearizable (%s):%s", result, text)
}

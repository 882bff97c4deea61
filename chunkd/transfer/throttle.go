package transfer

import (
	"context"
	"time"

	"golang.org/x/time/rate"

	"github.com/dfs/dfs/proto/packet"
)

const (
	// backgroundShare is the part of the time in which background work goes on.
	backgroundShare = 1.0 / 3
	// A step is charged for maxCharge at most, so that a frozen source stalls nobody else.
	maxCharge = 250 * time.Millisecond
)

// throttle limits background work in bytes, and in time. Its steps take longer on
// slow disks and links, and beside busy clients, so there it rests longer too.
type throttle struct{ bytes, micros *rate.Limiter }

func newThrottle(bytesPerSecond int64) throttle {
	return throttle{
		bytes:  rate.NewLimiter(rate.Limit(bytesPerSecond), packet.MaxData),
		micros: rate.NewLimiter(backgroundShare*1e6, int(maxCharge.Microseconds())),
	}
}

// pacer returns what one job calls before each step of n bytes.
func (t throttle) pacer(ctx context.Context) func(n int) error {
	began := time.Now()
	return func(n int) error {
		err := t.micros.WaitN(ctx, int(min(time.Since(began), maxCharge).Microseconds()))
		if err == nil {
			err = t.bytes.WaitN(ctx, n)
		}
		began = time.Now()
		return err
	}
}

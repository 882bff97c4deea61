// Package progress draws a progress bar on a terminal.
package progress

import (
	"fmt"
	"io"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dfs/dfs/tools/term"
)

const (
	interval = 200 * time.Millisecond
	// window is how many intervals the rate is taken over.
	window    = 25
	clearLine = "\r\x1b[K"
)

// Bar counts bytes. A nil Bar shows nothing.
type Bar struct {
	done, total atomic.Int64
	stop        chan struct{}
	drawing     sync.WaitGroup

	mu    sync.Mutex
	out   io.Writer
	drawn bool
}

// Start returns nil unless out is a terminal. The first drawing comes after an
// interval, so quick work shows none.
func Start(out io.Writer) *Bar {
	if !term.IsTerminal(out) {
		return nil
	}
	b := &Bar{out: out, stop: make(chan struct{})}
	b.drawing.Go(b.draw)
	return b
}

// SetTotal gives the size of the work, once it is known.
func (b *Bar) SetTotal(bytes int64) {
	if b != nil {
		b.total.Store(bytes)
	}
}

// Add counts bytes as done.
func (b *Bar) Add(bytes int64) {
	if b != nil {
		b.done.Add(bytes)
	}
}

// Aside takes the bar off the screen, and runs print.
func (b *Bar) Aside(print func()) {
	if b != nil {
		b.mu.Lock()
		defer b.mu.Unlock()
		if b.drawn {
			fmt.Fprint(b.out, clearLine)
		}
		b.drawn = false
	}
	print()
}

// Stop removes the bar.
func (b *Bar) Stop() {
	if b != nil {
		close(b.stop)
		b.drawing.Wait()
		b.Aside(func() {})
	}
}

type sample struct {
	at   time.Time
	done int64
}

func (b *Bar) draw() {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	samples := []sample{{time.Now(), 0}}
	for {
		select {
		case <-b.stop:
			return
		case <-ticker.C:
		}
		first, now := samples[0], sample{time.Now(), b.done.Load()}
		samples = append(samples[max(0, len(samples)-window):], now)
		width, _ := term.Width(b.out)
		text := line(now.done, b.total.Load(), float64(now.done-first.done)/now.at.Sub(first.at).Seconds(), width-1)
		b.mu.Lock()
		fmt.Fprint(b.out, clearLine, text)
		b.drawn = true
		b.mu.Unlock()
	}
}

// line renders the state in at most width columns. A total of zero is not known.
func line(done, total int64, rate float64, width int) string {
	const (
		textWidth, minBar, maxBar = 58, 8, 40
		forever                   = 1000 * 24 * time.Hour
	)
	speed := term.Size(int64(rate)) + "/s"
	text := term.Size(done) + "  " + speed
	if total > 0 {
		total = max(total, done)
		share := float64(done) / float64(total)
		text = fmt.Sprintf("%3d%%  %s of %s  %s", int(100*share), term.Size(done), term.Size(total), speed)
		if seconds := float64(total-done) / rate; seconds < forever.Seconds() {
			text += "  " + term.Duration(time.Duration(seconds+1)*time.Second) + " left"
		}
		if cells := min(width-textWidth, maxBar); cells >= minBar {
			text = fmt.Sprintf("[%-*s] %s", cells, strings.Repeat("=", int(share*float64(cells))), text)
		}
	}
	return text[:max(0, min(len(text), width))]
}

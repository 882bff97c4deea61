package blockio

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"syscall"

	"github.com/dfs/dfs/proto/packet"
	"github.com/dfs/dfs/proto/packet/link"
	"github.com/dfs/dfs/proto/pb"
)

// Range is some bytes of a block, at any alignment, and the place for them.
type Range = link.Range

// want is a range that is not filled yet.
type want struct {
	Range
	replicas []*pb.Location
	tried    []verdict // in this round
}

// verdict is why a node did not supply a range.
type verdict struct {
	node   uint64
	status packet.Status
}

// failedAt is the part r of w, after node has failed to supply it.
func (w want) failedAt(r Range, node uint64, status packet.Status) want {
	return want{r, w.replicas, append(slices.Clip(w.tried), verdict{node, status})}
}

// verdictOf is OK for a node that has not been tried.
func (w want) verdictOf(node uint64) packet.Status {
	for _, v := range w.tried {
		if v.node == node {
			return v.status
		}
	}
	return packet.OK
}

// lost returns an error if asking again cannot help with any replica.
func (w want) lost() error {
	cause := "no replica is left"
	for _, at := range w.replicas {
		status := w.verdictOf(at.GetNode())
		if status != packet.Corrupt && status != packet.NotFound && status != packet.Short && status != packet.Refused {
			return nil
		}
		cause = fmt.Sprintf("no replica can supply it (%q: %v)", at.GetAddress(), status)
	}
	return fmt.Errorf("block %d at offset %d: %s: %w", w.Block, w.Offset, cause, syscall.EIO)
}

// Read fills the ranges with verified bytes, and does not touch them after it
// returns. It waits through outages. It fails with ErrGone, ErrNoToken, ErrDenied, ErrClosed, the
// context's error, or EIO if every replica of some chunk is corrupt or lost.
func (io *IO) Read(ctx context.Context, ranges []Range) error {
	wants, err := io.wantsOf(ranges)
	if err != nil {
		return err
	}
	if wants = io.readLocal(wants); len(wants) == 0 {
		return nil
	}
	if err := io.locate(ctx, wants); err != nil {
		return err
	}
	for round := 0; ; round++ {
		// A disk that is slow on every replica is outwaited in the end.
		r := reading{io: io, limit: io.cfg.Silence << min(round, 4)}
		if wants = r.tryReplicas(ctx, wants); len(wants) == 0 {
			return nil
		}
		if io.tokens.dropDenied(wants) {
			return cmp.Or(io.pause(ctx, deniedPauses), ErrDenied)
		}
		if err := io.pause(ctx, round); err != nil {
			return err
		}
		if err := io.relocate(ctx, wants); err != nil {
			return err
		}
	}
}

func (io *IO) wantsOf(ranges []Range) ([]want, error) {
	wants := make([]want, 0, len(ranges))
	for _, rest := range ranges {
		if rest.Offset > packet.MaxOffset-uint64(len(rest.Buf)) {
			return nil, fmt.Errorf("block %d has no offset %d: %w", rest.Block, rest.Offset, syscall.EINVAL)
		}
		replicas, _ := io.locations.Get(rest.Block)
		for len(rest.Buf) > 0 {
			w := want{replicas: replicas}
			var err error
			if w.Range, rest, err = io.tokens.cut(rest); err != nil {
				return nil, err
			}
			wants = append(wants, w)
		}
	}
	return wants, nil
}

// relocate prepares another round for wants that all their replicas have failed.
func (io *IO) relocate(ctx context.Context, wants []want) error {
	io.confirmReports(ctx, wants)
	for i := range wants {
		wants[i].replicas = nil
	}
	if err := io.locate(ctx, wants); err != nil {
		return err
	}
	for i := range wants {
		if err := wants[i].lost(); err != nil {
			return err
		}
		wants[i].tried = nil
	}
	return nil
}

// confirmReports makes sure that the master knows of the corrupt replicas. When
// it has no whole one left it lists the damaged ones, which may have our chunks.
func (io *IO) confirmReports(ctx context.Context, wants []want) {
	ctx, cancel := io.bind(ctx)
	defer cancel()
	reported := map[[2]uint64]bool{}
	for _, w := range wants {
		for _, v := range w.tried {
			if key := [2]uint64{w.Block, v.node}; v.status == packet.Corrupt && !reported[key] {
				reported[key] = true
				io.note(io.cfg.Master.ReportCorrupt(ctx, w.Block, v.node), "reporting", w.Block)
			}
		}
	}
}

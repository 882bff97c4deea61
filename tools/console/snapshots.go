package console

import (
	"context"
	"net/url"
	"path"
	"strings"
	"time"

	"google.golang.org/grpc"

	"github.com/dfs/dfs/internal/posix"
	"github.com/dfs/dfs/proto/pb"
	"github.com/dfs/dfs/tools/term"
)

type snapshot struct {
	place
	Millis   int64  `json:"millis"`
	Schedule string `json:"schedule"`
	State    string `json:"state"`
}

type schedule struct {
	Name  string `json:"name"`
	Every string `json:"every"`
	Keep  uint32 `json:"keep"`
}

func askSnapshots(ctx context.Context, conn *grpc.ClientConn, _ url.Values) (any, error) {
	list, err := pb.NewSnapshotAdminClient(conn).ListSnapshots(ctx, &pb.ListSnapshotsRequest{})
	snapshots, schedules := []snapshot{}, []schedule{}
	for _, s := range list.GetSnapshots() {
		snapshots = append(snapshots, snapshot{
			place: newPlace(s.Name, path.Join("/", posix.SnapshotsName, s.Name)), Millis: time.Unix(0, s.Created).UnixMilli(),
			Schedule: term.Escape(s.Schedule), State: strings.ToLower(s.State.String()),
		})
	}
	for _, s := range list.GetSchedules() {
		schedules = append(schedules, schedule{Name: term.Escape(s.Name), Every: term.Duration(time.Duration(s.PeriodNanos)), Keep: s.Keep})
	}
	return map[string]any{"snapshots": snapshots, "schedules": schedules}, err
}

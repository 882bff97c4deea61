package console

import (
	"cmp"
	"context"
	"net/url"
	"strconv"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/dfs/dfs/proto/pb"
	"github.com/dfs/dfs/tools/report"
)

// filesPerClient is how many open files the page lists for a client.
const filesPerClient = 20

// number reads a parameter, which is zero if it is absent.
func number(query url.Values, name string) (uint64, error) {
	n, err := strconv.ParseUint(cmp.Or(query.Get(name), "0"), 10, 64)
	if err != nil {
		return 0, status.Errorf(codes.InvalidArgument, "%s must be a whole number", name)
	}
	return n, nil
}

func askCluster(ctx context.Context, conn *grpc.ClientConn, _ url.Values) (any, error) {
	overview, err := pb.NewWatchClient(conn).GetOverview(ctx, &pb.OverviewRequest{})
	return report.NewCluster(overview), err
}

func askClients(ctx context.Context, conn *grpc.ClientConn, _ url.Values) (any, error) {
	list, err := pb.NewWatchClient(conn).ListClients(ctx, &pb.ListClientsRequest{Limit: filesPerClient})
	return report.NewClients(list.GetClients()), err
}

// sample has rates per second and latencies in seconds, which are absent if nothing was timed.
type sample struct {
	Millis     int64   `json:"millis"`
	Read       float64 `json:"read"`
	Written    float64 `json:"written"`
	Copied     float64 `json:"copied"`
	Calls      float64 `json:"calls"`
	Backlog    uint64  `json:"backlog"`
	CallMedian float64 `json:"call_median,omitempty"`
	CallP99    float64 `json:"call_p99,omitempty"`
	ReadMedian float64 `json:"read_median,omitempty"`
	ReadP99    float64 `json:"read_p99,omitempty"`
}

func askHistory(ctx context.Context, conn *grpc.ClientConn, query url.Values) (any, error) {
	after, err := number(query, "after")
	if err != nil {
		return nil, err
	}
	history, err := pb.NewWatchClient(conn).GetHistory(ctx, &pb.HistoryRequest{AfterMillis: int64(after)})
	samples := []sample{}
	for _, s := range history.GetSamples() {
		samples = append(samples, sample{
			Millis: s.Millis, Calls: s.Calls, Backlog: s.Backlog,
			Read: s.Chunkds.GetReadBytes(), Written: s.Chunkds.GetWrittenBytes(), Copied: s.Chunkds.GetCopiedBytes(),
			CallMedian: s.CallLatency.GetMedian(), CallP99: s.CallLatency.GetP99(),
			ReadMedian: s.ReadLatency.GetMedian(), ReadP99: s.ReadLatency.GetP99(),
		})
	}
	return samples, err
}

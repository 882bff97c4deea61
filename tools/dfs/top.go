package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/dfs/dfs/master/timeline"
	"github.com/dfs/dfs/tools/report"
	"github.com/dfs/dfs/tools/term"
)

const (
	// topRows is how many clients, and how many chunkds, a terminal is shown.
	topRows     = 12
	clearScreen = "\x1b[H\x1b[2J"
)

type topCommand struct {
	leaderSettings
	count  int
	asJSON bool
}

// topFrame is a line of --json, busiest first.
type topFrame struct {
	Time    time.Time       `json:"time"`
	Health  report.Severity `json:"health"`
	Clients []report.Client `json:"clients"`
	Nodes   report.Nodes    `json:"nodes"`
}

func newTopCommand() *cobra.Command {
	var t topCommand
	cmd := &cobra.Command{
		Use:   "top [-n COUNT] [--json]",
		Short: "Show live rates per client and chunkd",
		Long: `Show the rates of clients and chunkds, busiest first, every two seconds.
On a terminal it runs until Ctrl-C; elsewhere it prints once, unless -n says more.`,
		Example: "  dfs top\n  dfs top -n 0 --json | jq '.clients[0].name'",
		Args:    operands(),
		RunE:    t.run,
	}
	t.addFlags(cmd)
	cmd.Flags().IntVarP(&t.count, "count", "n", 0, "stop after `COUNT` updates; 0 never stops")
	cmd.Flags().BoolVar(&t.asJSON, "json", false, "print a line of JSON for each update")
	return cmd
}

func (t *topCommand) run(cmd *cobra.Command, _ []string) error {
	ctx, out := cmd.Context(), cmd.OutOrStdout()
	if t.count < 0 {
		return usageError(cmd, errors.New("--count must not be negative"))
	}
	if !term.IsTerminal(out) && !cmd.Flags().Changed("count") {
		t.count = 1
	}
	ticker := time.NewTicker(timeline.Period)
	defer ticker.Stop()
	for shown := 1; ; shown++ {
		if err := t.update(ctx, out); ctx.Err() == nil && (err != nil || shown == t.count) {
			return err
		}
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
		}
	}
}

func (t *topCommand) update(ctx context.Context, out io.Writer) error {
	cluster, err := askCluster(ctx, &t.leaderSettings)
	if err != nil {
		return err
	}
	frame := topFrame{Time: time.Now(), Health: cluster.Health, Clients: cluster.Clients, Nodes: cluster.Nodes}
	slices.SortStableFunc(frame.Clients, func(a, b report.Client) int { return busiestFirst(a.Rates, b.Rates) })
	slices.SortStableFunc(frame.Nodes, func(a, b report.Node) int { return busiestFirst(a.Rates, b.Rates) })
	if t.asJSON {
		return term.JSONLine(out, frame)
	}
	// One write, so that the screen does not flicker.
	var screen bytes.Buffer
	rows := len(frame.Clients) + len(frame.Nodes)
	if term.IsTerminal(out) {
		rows = topRows
		screen.WriteString(clearScreen)
	}
	if err := frame.print(&screen, rows); err != nil {
		return err
	}
	_, err = screen.WriteTo(out)
	return err
}

// busiestFirst counts a request like a page of bytes.
func busiestFirst(a, b report.Rates) int {
	load := func(r report.Rates) float64 { return r.ReadBytes + r.WrittenBytes + r.CopiedBytes + 4096*r.Requests }
	return cmp.Compare(load(b), load(a))
}

func (f topFrame) print(out io.Writer, rows int) error {
	speed := func(bytes float64) string { return term.Size(uint64(bytes)) }
	fmt.Fprintf(out, "%s  %s  clients: %d  chunkds: %d\n\n", f.Time.Format(time.TimeOnly), f.Health, len(f.Clients), len(f.Nodes))
	clients := term.NewTable(out, "CLIENT", "READ/S", "WRITTEN/S", "CALLS/S", "WAITING", "STATE")
	for _, c := range f.Clients[:min(len(f.Clients), rows)] {
		clients.Row(c.Name, speed(c.Rates.ReadBytes), speed(c.Rates.WrittenBytes), fmt.Sprintf("%.0f", c.Rates.Requests), fmt.Sprint(c.WaitingCalls), c.State)
	}
	if err := clients.Flush(); err != nil {
		return err
	}
	fmt.Fprintln(out)
	nodes := term.NewTable(out, "CHUNKD", "READ/S", "WRITTEN/S", "COPIED/S", "REQUESTS/S", "HEALTH")
	for _, n := range f.Nodes[:min(len(f.Nodes), rows)] {
		nodes.Row(n.Address, speed(n.Rates.ReadBytes), speed(n.Rates.WrittenBytes), speed(n.Rates.CopiedBytes), fmt.Sprintf("%.0f", n.Rates.Requests), n.Health)
	}
	return nodes.Flush()
}

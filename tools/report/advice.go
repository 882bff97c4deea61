package report

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/dfs/dfs/internal/posix"
	"github.com/dfs/dfs/proto/pb"
	"github.com/dfs/dfs/tools/term"
)

// Severity says how bad a finding is.
type Severity string

// The severities. A note needs no haste, and leaves a cluster healthy.
const (
	Critical Severity = "critical"
	Warning  Severity = "warning"
	Note     Severity = "note"
	Healthy  Severity = "healthy"
)

var urgency = []Severity{Critical, Warning, Note}

const (
	// The fractions of free space below which there is a warning, and worse.
	lowSpace, noSpace = 0.10, 0.02
	// maxNamed bounds the daemons that one finding names.
	maxNamed = 3
)

// Finding is something wrong or unusual. Its advice has commands between backquotes.
type Finding struct {
	Severity Severity `json:"severity"`
	Problem  string   `json:"problem"`
	Advice   string   `json:"advice"`
}

type findings []Finding

func (f *findings) add(severity Severity, problem, advice string) {
	*f = append(*f, Finding{severity, term.Clean(problem), advice})
}

// about adds one finding for all the daemons that it applies to, if there are any.
func (f *findings) about(severity Severity, kind string, names []string, problem, advice string) {
	if len(names) == 0 {
		return
	}
	listed := strings.Join(names[:min(len(names), maxNamed)], ", ")
	if len(names) > maxNamed {
		listed += fmt.Sprintf(" and %d more", len(names)-maxNamed)
	}
	f.add(severity, fmt.Sprintf("%s %s: %s", english.PluralWord(len(names), kind, ""), listed, problem), advice)
}

// Advise says what is wrong with a cluster and what to do, the worst first.
func Advise(o *pb.Overview) []Finding {
	f := findings{}
	f.judgeBlocks(o)
	f.judgeCapacity(o.GetStatus())
	f.judgeMasters(o)
	f.judgeNodes(o.GetStatus().GetNodes())
	f.judgeClients(o.GetClients())
	slices.SortStableFunc(f, func(a, b Finding) int { return slices.Index(urgency, a.Severity) - slices.Index(urgency, b.Severity) })
	return f
}

// Worst is the health of a cluster with the findings of Advise.
func Worst(findings []Finding) Severity {
	if len(findings) == 0 || findings[0].Severity == Note {
		return Healthy
	}
	return findings[0].Severity
}

func (f *findings) judgeBlocks(o *pb.Overview) {
	s := o.GetStatus()
	if missing := s.GetMissingBlocks(); missing > 0 {
		f.add(Critical, english.Plural(int(missing), "block has", "blocks have")+" no whole copy on a live chunkd",
			"Bring the dead chunkds back, and do not wipe or remove them. `dfs fsck` names the files affected.")
	}
	if s.GetUnderReplicatedBlocks() == 0 {
		return
	}
	advice := "Repair runs by itself. If the count does not fall, add a chunkd or free some space."
	if left := time.Duration(o.GetRepair().GetLeftNanos()); left > 0 {
		advice = fmt.Sprintf("Repair is under way, with about %s to go.", term.Duration(max(left, time.Second).Round(time.Second)))
	} else if usable(s) < posix.DefaultReplication {
		advice = "Too few chunkds are in service for all the copies. Add one or bring one back, or ask for fewer with `dfs setrep`."
	}
	f.add(Warning, english.Plural(int(s.UnderReplicatedBlocks), "block has", "blocks have")+" too few copies", advice)
}

// usable counts the chunkds that get new blocks.
func usable(s *pb.ClusterStatus) (count int) {
	for _, n := range s.GetNodes() {
		if n.Health == pb.NodeStatus_LIVE && n.Mode == pb.NodeMode_IN_SERVICE {
			count++
		}
	}
	return count
}

func (f *findings) judgeCapacity(s *pb.ClusterStatus) {
	const start = "Start one with `dfs chunkd --dir DIR --listen :7410`, or put one back in service with `dfs node resume NODE`."
	switch usable(s) {
	case 0:
		f.add(Critical, "no chunkd is in service, so writes wait", start)
	case 1:
		f.add(Warning, "only one chunkd is in service, so writes wait unless their replication is 1", start)
	}
	if s.GetTotalBytes() == 0 {
		return
	}
	if free := float64(s.FreeBytes) / float64(s.TotalBytes); free < lowSpace {
		severity := Warning
		if free < noSpace {
			severity = Critical
		}
		f.add(severity, fmt.Sprintf("the chunkds are %.0f%% full, with %s free", 100*(1-free), term.Size(s.FreeBytes)),
			"Add a chunkd or a disk, or delete files and old snapshots. `dfs du` shows where the space went.")
	}
}

func (f *findings) judgeMasters(o *pb.Overview) {
	if o.GetMasterFull() {
		f.add(Critical, "the leading master's disk is full, so nothing new can be stored", "Free space on the disk of its `--dir`. Deleting files still works.")
	}
	var away, joining []string
	voters, present := 0, 0
	for _, m := range o.GetMasters() {
		if !m.Reachable {
			away = append(away, m.Address)
		} else if m.Learner {
			joining = append(joining, m.Address)
		} else {
			present++
		}
		if !m.Learner {
			voters++
		}
	}
	problem := "unreachable"
	if present-1 <= voters/2 {
		problem += ", and the loss of another master would stop the cluster"
	}
	f.about(Warning, "master", away, problem, "Start it again. If it is gone for good, run `dfs master remove ADDR`, and start a new one with `--join`.")
	f.about(Note, "master", joining, "catching up", "It votes once it has the whole log.")
	if voters == 2 && len(away)+len(joining) == 0 {
		f.add(Note, "with two masters, the loss of either stops the cluster", "Start a third with `--join`.")
	}
}

var nodeRules = []struct {
	severity        Severity
	applies         func(*pb.NodeStatus) bool
	problem, advice string
}{
	{Warning, func(n *pb.NodeStatus) bool { return n.Health == pb.NodeStatus_DEAD && !n.Drained },
		"dead", "Start it again. If it is gone for good, run `dfs node remove NODE`."},
	{Warning, func(n *pb.NodeStatus) bool {
		return n.Health == pb.NodeStatus_SILENT && n.Mode != pb.NodeMode_MAINTENANCE && !n.Drained
	},
		"silent", "Check the process and its network. For planned work, `dfs node maintain NODE` keeps repair from starting."},
	{Warning, func(n *pb.NodeStatus) bool { return n.FailedDisks > 0 },
		"a disk has failed", "Its log names the disk. Restart it without that `--dir`, and add the new disk at a later start."},
	{Warning, func(n *pb.NodeStatus) bool { return n.DeletionsHeld },
		"deletions are held, because the master runs on old metadata", "Start the master on its newest directory, or accept this one with `dfs node resume NODE`."},
	{Note, func(n *pb.NodeStatus) bool { return n.Mode == pb.NodeMode_MAINTENANCE },
		"in maintenance", "When the work is done, run `dfs node resume NODE`."},
	{Note, func(n *pb.NodeStatus) bool { return n.Mode == pb.NodeMode_DRAINING && !n.Drained },
		"draining", "Keep it running until it is drained."},
	{Note, func(n *pb.NodeStatus) bool { return n.Drained },
		"drained", "It can go: `dfs node remove NODE`."},
	{Note, func(n *pb.NodeStatus) bool { return n.UnknownReplicas > 0 },
		"replicas that the master does not know are kept", "If no newer metadata will be restored, `dfs node purge NODE` frees their space."},
}

func (f *findings) judgeNodes(nodes []*pb.NodeStatus) {
	for _, rule := range nodeRules {
		var names []string
		for _, n := range nodes {
			if rule.applies(n) {
				names = append(names, n.Address)
			}
		}
		slices.Sort(names)
		f.about(rule.severity, "chunkd", names, rule.problem, rule.advice)
	}
}

func (f *findings) judgeClients(clients []*pb.ClientStatus) {
	var lapsed []string
	for _, c := range clients {
		if c.State == pb.ClientStatus_LAPSED {
			lapsed = append(lapsed, c.Name)
		}
	}
	f.about(Note, "client", lapsed, "silent for longer than a lease term",
		"It holds nobody up, and is forgotten by itself. `dfs clients evict ID` keeps it from coming back.")
}

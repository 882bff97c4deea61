package chaos_test

import (
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dfs/dfs/fstests/cluster"
	"github.com/dfs/dfs/fstests/network"
)

// kind is one way to break a machine.
type kind struct {
	name string
	// weight is how often it is drawn.
	weight int
	target target
	reach  reach
	// inflict returns the cure.
	inflict func(s *site, m *machine, random *rand.Rand) (heal func())
}

// target says which machine a fault strikes, and so which of its processes.
type target int

const (
	leader target = iota
	anyMaster
	anyServer
	anyClient
	// frail is the one machine of a round whose disk may fail.
	frail
)

// reach says which faults may overlap.
type reach int

const (
	// wires overlap everything.
	wires reach = iota
	// processes take turns on a machine.
	processes
	// data is lost, which is promised to be harmless on one machine at a time.
	data
)

// The positions in a machine's processes.
const (
	chunkdOrMount = iota
	master
)

var kinds = []kind{
	{"kill leader", 3, leader, processes, end(master, (*cluster.Process).Kill)},
	{"kill master", 2, anyMaster, processes, end(master, (*cluster.Process).Kill)},
	{"kill chunkd", 4, anyServer, processes, end(chunkdOrMount, (*cluster.Process).Kill)},
	{"kill mount", 2, anyClient, processes, end(chunkdOrMount, (*cluster.Process).Kill)},
	{"stop leader", 1, leader, processes, end(master, (*cluster.Process).Stop)},
	{"stop chunkd", 1, anyServer, processes, end(chunkdOrMount, (*cluster.Process).Stop)},
	{"freeze leader", 2, leader, processes, freeze(master)},
	{"freeze master", 1, anyMaster, processes, freeze(master)},
	{"freeze chunkd", 3, anyServer, processes, freeze(chunkdOrMount)},
	{"freeze mount", 3, anyClient, processes, freeze(chunkdOrMount)},
	{"isolate leader", 2, leader, wires, isolate},
	{"isolate server", 1, anyServer, wires, isolate},
	{"isolate client", 2, anyClient, wires, isolate},
	{"split off leader", 2, leader, wires, splitOff},
	{"one-way cut at leader", 2, leader, wires, cutOneWay},
	{"one-way cut at server", 2, anyServer, wires, cutOneWay},
	{"one-way cut at client", 3, anyClient, wires, cutOneWay},
	{"power cut of leader", 2, leader, data, cutPower},
	{"power cut of server", 3, anyServer, data, cutPower},
	{"disk error", 3, frail, data, failDisk},
	{"rot", 1, frail, data, rot},
}

func end(process int, how func(*cluster.Process)) func(*site, *machine, *rand.Rand) func() {
	return func(s *site, m *machine, _ *rand.Rand) func() {
		how(m.processes[process])
		return func() { s.start(m) }
	}
}

func freeze(process int) func(*site, *machine, *rand.Rand) func() {
	return func(_ *site, m *machine, _ *rand.Rand) func() {
		m.processes[process].Freeze()
		return m.processes[process].Thaw
	}
}

func isolate(s *site, m *machine, _ *rand.Rand) func() { return s.net.Split(m.Host) }

// splitOff leaves a server with a client, whom it must not serve old data.
func splitOff(s *site, m *machine, random *rand.Rand) func() {
	return s.net.Split(m.Host, s.clients[random.IntN(clients)].Host)
}

// cutOneWay drops what a machine sends to some others, or what it is sent.
func cutOneWay(s *site, m *machine, random *rand.Rand) func() {
	own := []*network.Host{m.Host}
	others := slices.DeleteFunc(slices.Clone(s.net.Hosts), func(*network.Host) bool { return random.IntN(3) == 0 })
	if random.IntN(2) == 0 {
		return network.Cut(own, others)
	}
	return network.Cut(others, own)
}

// cutPower also cuts the wires, since a dead machine closes no connections.
func cutPower(s *site, m *machine, _ *rand.Rand) func() {
	mend := s.net.Split(m.Host)
	cluster.CutPower(m.disk)
	return func() {
		mend()
		s.restore(m)
	}
}

// failDisk lets the servers run on a disk that fails every call, until the machine is restarted.
func failDisk(s *site, m *machine, _ *rand.Rand) func() {
	for _, p := range m.processes {
		p.ExpectExit()
	}
	m.disk.Fail()
	return func() { s.restore(m) }
}

// rot flips a byte in one of a chunkd's closed replicas.
func rot(s *site, m *machine, random *rand.Rand) func() {
	which, where := random.Int(), random.Int64()
	closed := slices.DeleteFunc(m.processes[chunkdOrMount].Replicas(), func(name string) bool { return strings.Contains(name, "-open.") })
	if len(closed) > 0 {
		if err := flipByte(closed[which%len(closed)], where); !os.IsNotExist(err) {
			require.NoError(s.t, err)
		}
	}
	return func() {}
}

func flipByte(name string, where int64) error {
	f, err := os.OpenFile(name, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	data, err := io.ReadAll(f)
	if err != nil || len(data) == 0 {
		return err
	}
	at := where % int64(len(data))
	_, err = f.WriteAt([]byte{^data[at]}, at)
	return err
}

// restore brings back a machine that lost data. The other machines first write back
// theirs, so that the next such fault does not add to this one.
func (s *site) restore(m *machine) {
	for _, other := range s.servers {
		other.disk.Sync()
	}
	m.disk.Restore()
	s.start(m)
}

// ending is how a round's work is cut short, with the last faults still in force.
type ending struct {
	name     string
	blackout bool
	inflict  func(*site)
}

var endings = []ending{
	{"power cut of all servers", true, cutAllPower},
	{"kill of all processes", false, (*site).KillAll},
	{"power cut of everything", true, func(s *site) {
		cutAllPower(s)
		s.KillAll()
	}},
	{"kill of all servers", false, func(s *site) {
		for _, p := range s.Servers() {
			p.Kill()
		}
	}},
}

func cutAllPower(s *site) {
	var disks []*cluster.Disk
	for _, m := range s.servers {
		disks = append(disks, m.disk)
	}
	cluster.CutPower(disks...)
}

// fault is a kind that is in force.
type fault struct {
	kind
	machine *machine
	heal    func()
	until   time.Time
}

func (f *fault) String() string { return fmt.Sprintf("%s (%s)", f.name, f.machine.name) }

// excludes reports whether other must be healed before f can start.
func (f *fault) excludes(other *fault) bool {
	return f.reach == data && other.reach == data || f.reach != wires && other.reach != wires && f.machine == other.machine
}

package fstests_test

import (
	"fmt"
	"io"
	"os"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dfs/dfs/fstests/cluster"
	"github.com/dfs/dfs/proto/pb"
)

// faults are the ways in which a chunkd goes away, with their cures.
var faults = map[string]struct{ inflict, heal func(*cluster.Process) }{
	"killed": {(*cluster.Process).Kill, (*cluster.Process).Start},
	"frozen": {(*cluster.Process).Freeze, (*cluster.Process).Thaw},
}

func TestFilesAreReplicatedAndOutliveEveryProcess(t *testing.T) {
	t.Parallel()
	c := cluster.Start(t, cluster.Config{})
	a, b := c.Mount(), c.Mount()
	big := noise(1, 130*mib+12345)
	putFile(t, c.Dir+"/big", big)
	c.Shell(`mkdir tree; cp -a "$1"/{go.mod,chunkd,client,fstests,internal,master,mount,proto,tools} tree
		ln -s go.mod tree/link; ln tree/go.mod tree/same; mkdir tree/empty; : >tree/nothing
		cp -a big tree "$2"`, cluster.SourceDir(t), a.Dir)
	compare := func() {
		requireFile(t, b.Path("big"), big)
		c.Shell(`diff -r --no-dereference tree "$1/tree"
			list() { (cd "$1"; find . -printf '%p %y %m %U %T@\n' -type f -printf '%p %n\n' | sort); }
			diff <(list tree) <(list "$1/tree")`, b.Dir)
	}
	compare()
	for _, chunkd := range c.Chunkds {
		require.GreaterOrEqual(t, len(chunkd.Replicas()), 3)
		for _, offset := range []int{0, 100 * mib, 130 * mib} {
			require.True(t, chunkd.Holds(sampleAt(big, offset)), "%s lacks the bytes at %d", chunkd.Name, offset)
		}
	}

	c.KillAll()
	c.StartServers()
	b.Start()
	compare()
	c.AwaitStatus("no copy is missing", func(s *pb.ClusterStatus) bool { return s.UnderReplicatedBlocks+s.MissingBlocks == 0 })
}

func TestWriteSurvivesTheLossOfAnyPipelineNode(t *testing.T) {
	t.Parallel()
	for position, place := range []string{"first", "middle", "last"} {
		for fault := range faults {
			t.Run(fmt.Sprintf("%s %s with a spare", place, fault), func(t *testing.T) {
				writeThroughFault(t, 4, position, fault, false)
			})
			t.Run(fmt.Sprintf("%s %s after fsync with no spare", place, fault), func(t *testing.T) {
				writeThroughFault(t, 3, position, fault, true)
			})
		}
	}
}

func writeThroughFault(t *testing.T, chunkds, position int, fault string, syncFirst bool) {
	t.Parallel()
	c := cluster.Start(t, cluster.Config{Chunkds: chunkds})
	m, data := c.Mount(), noise(2, 12*mib+77)
	file, err := os.Create(m.Path("f"))
	require.NoError(t, err)
	defer file.Close()
	write := func(part []byte) {
		_, err := file.Write(part)
		require.NoError(t, err)
	}

	write(data[:4*mib])
	var pipeline []*cluster.Process
	c.Await("the first bytes have passed the pipeline", func() bool {
		pipeline = c.Pipeline(m)
		return len(pipeline) == 3 && pipeline[2].Holds(sampleAt(data, 0))
	})
	if syncFirst {
		require.NoError(t, file.Sync())
	} else {
		write(data[4*mib : 8*mib])
	}
	faults[fault].inflict(pipeline[position])
	written, err := file.Seek(0, io.SeekCurrent)
	require.NoError(t, err)
	write(data[written:])
	require.NoError(t, file.Sync())
	require.NoError(t, file.Close())

	requireFile(t, c.Mount().Path("f"), data)
	copies := 0
	for _, chunkd := range c.Chunkds {
		if chunkd != pipeline[position] && chunkd.Holds(sampleAt(data, 12*mib)) {
			copies++
		}
	}
	require.Equal(t, chunkds-1, copies, "copies of the bytes written after the fault")

	// The node comes back with a stale, short replica, which must do no harm.
	faults[fault].heal(pipeline[position])
	requireFile(t, c.Mount().Path("f"), data)
}

func TestReadSurvivesTheLossOfAnyTwoReplicas(t *testing.T) {
	t.Parallel()
	for name, fault := range faults {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := cluster.Start(t, cluster.Config{})
			data := noise(3, 8*mib+1)
			putFile(t, c.Mount().Path("f"), data)
			for survivor := range c.Chunkds {
				reader, others := c.Mount(), []*cluster.Process{c.Chunkds[(survivor+1)%3], c.Chunkds[(survivor+2)%3]}
				for _, chunkd := range others {
					fault.inflict(chunkd)
				}
				requireFile(t, reader.Path("f"), data)
				for _, chunkd := range others {
					fault.heal(chunkd)
				}
				c.StartServers()
			}
		})
	}
}

func TestReadSurvivesTwoRottenReplicas(t *testing.T) {
	t.Parallel()
	for survivor := range 3 {
		t.Run(fmt.Sprint("intact on chunkd", survivor), func(t *testing.T) {
			t.Parallel()
			c := cluster.Start(t, cluster.Config{})
			data := noise(4, 4*mib)
			putFile(t, c.Mount().Path("f"), data)
			c.Chunkds[(survivor+1)%3].Rot(sampleAt(data, 3*mib))
			c.Chunkds[(survivor+2)%3].Rot(sampleAt(data, 3*mib))
			requireFile(t, c.Mount().Path("f"), data)
		})
	}
}

func TestThreeRottenReplicasGiveEIO(t *testing.T) {
	t.Parallel()
	c := cluster.Start(t, cluster.Config{})
	writer, data, neighbour := c.Mount(), noise(5, 4*mib), noise(6, 1000)
	putFile(t, writer.Path("f"), data)
	putFile(t, writer.Path("neighbour"), neighbour)
	for _, chunkd := range c.Chunkds {
		chunkd.Rot(sampleAt(data, 3*mib))
	}
	reader := c.Mount()
	got, err := os.ReadFile(reader.Path("f"))
	require.ErrorIs(t, err, syscall.EIO)
	require.LessOrEqual(t, len(got), 3*mib)
	require.True(t, string(got) == string(data[:len(got)]), "wrong bytes came before the error")
	requireFile(t, reader.Path("neighbour"), neighbour)
}

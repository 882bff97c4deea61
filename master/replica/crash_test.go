package replica

import (
	"bufio"
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

const (
	victimDirVariable = "DFS_TEST_REPLICA_VICTIM"
	victimSlots       = 16
)

func victimConfig(dir string) Config {
	cfg := Config{Dir: dir, Address: "127.0.0.1:1", Log: testLog(), tuning: testTuning()}
	cfg.tuning.applyInterval = 2 * time.Millisecond
	return cfg
}

func victimSlot(count int) string { return fmt.Sprint("slot", count%victimSlots) }

func victimValue(count int) string { return fmt.Sprintf("%01000d", count) }

// runVictim counts in a lone master, and prints each count once it is held.
func runVictim(dir string) {
	fmt.Println(0)
	r, err := Open(victimConfig(dir))
	if err != nil {
		panic(err)
	}
	g, err := r.AwaitReign(context.Background())
	for err == nil {
		tx := g.Begin()
		count, _ := strconv.Atoi(string(tx.Get([]byte("count"))))
		count++
		tx.Set([]byte("count"), []byte(strconv.Itoa(count)))
		tx.Set([]byte(victimSlot(count)), []byte(victimValue(count)))
		var index uint64
		if index, err = tx.Commit(); err == nil {
			if err = g.WaitHeld(context.Background(), index); err == nil {
				fmt.Println(count)
			}
		}
	}
	panic(err)
}

// killVictim kills it after a delay, from its start or from its first write.
func killVictim(t *testing.T, dir string, delay time.Duration, afterWrite bool) (held int) {
	cmd := exec.CommandContext(testContext(t), os.Args[0])
	cmd.Env, cmd.Stderr = append(os.Environ(), victimDirVariable+"="+dir), os.Stderr
	out, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	armed := false
	for lines := bufio.NewScanner(out); lines.Scan(); {
		held, err = strconv.Atoi(lines.Text())
		require.NoError(t, err)
		if !armed && (held > 0 || !afterWrite) {
			armed = true
			time.AfterFunc(delay, func() { _ = cmd.Process.Kill() })
		}
	}
	require.ErrorContains(t, cmd.Wait(), "killed")
	return held
}

func TestKillingTheProcessLosesNothingHeld(t *testing.T) {
	dir, random := t.TempDir(), rand.New(rand.NewPCG(1, 2))
	held := 0
	for round := range 12 {
		held = max(held, killVictim(t, dir, time.Duration(random.IntN(40_000))*time.Microsecond, round%2 == 1))
		if round%3 != 2 {
			continue // the next victim starts from what this one left
		}
		r, err := Open(victimConfig(dir))
		require.NoError(t, err)
		g, err := r.AwaitReign(testContext(t))
		require.NoError(t, err)
		found := contents(t, g)
		require.NoError(t, r.Close())

		count, err := strconv.Atoi(found["count"])
		require.NoError(t, err)
		require.GreaterOrEqual(t, count, held)
		for i := max(1, count-victimSlots+1); i <= count; i++ {
			require.Equal(t, victimValue(i), found[victimSlot(i)])
		}
	}
}

package main

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strings"

	"github.com/dfs/dfs/tools/bench"
)

// table collects the rates of all rounds.
type table struct {
	systems []system
	rounds  int
	rows    []*row
}

type row struct {
	workload, unit string
	rates          map[string][]float64 // By system.
}

func (t *table) add(system string, results []bench.Result) {
	for _, result := range results {
		i := slices.IndexFunc(t.rows, func(r *row) bool { return r.workload == result.Workload })
		if i < 0 {
			i, t.rows = len(t.rows), append(t.rows, &row{result.Workload, result.Unit, map[string][]float64{}})
		}
		t.rows[i].rates[system] = append(t.rows[i].rates[system], result.Rate)
	}
}

// median is zero for a workload that did not finish in every round.
func (t *table) median(r *row, s system) float64 {
	rates := slices.Sorted(slices.Values(r.rates[s.name]))
	if len(rates) < t.rounds {
		return 0
	}
	return (rates[(len(rates)-1)/2] + rates[len(rates)/2]) / 2
}

// ratio is to the best peer, and zero if either figure is missing.
func (t *table) ratio(r *row, s system) float64 {
	var best float64
	for _, other := range t.systems {
		if other.peer {
			best = max(best, t.median(r, other))
		}
	}
	if best == 0 {
		return 0
	}
	return t.median(r, s) / best
}

// meanRatio is geometric, and zero if any ratio is missing.
func (t *table) meanRatio(s system) float64 {
	var sum float64
	for _, r := range t.rows {
		sum += math.Log(t.ratio(r, s))
	}
	return math.Exp(sum / float64(len(t.rows)))
}

func (t *table) print(out io.Writer) {
	if len(t.rows) == 0 {
		return
	}
	ours := slices.DeleteFunc(slices.Clone(t.systems), func(s system) bool { return s.peer })
	if len(ours) == len(t.systems) {
		ours = nil
	}
	line := func(first, second string, rate, ratio func(system) string) {
		cells := []string{first, second}
		for _, s := range t.systems {
			cells = append(cells, rate(s))
		}
		for _, s := range ours {
			cells = append(cells, ratio(s))
		}
		fmt.Fprintf(out, "| %s |\n", strings.Join(cells, " | "))
	}
	right := func(system) string { return "--:" }
	line("workload", "unit", func(s system) string { return s.name }, func(s system) string { return s.name + " / best peer" })
	line("---", "---", right, right)
	for _, r := range t.rows {
		line(r.workload, r.unit,
			func(s system) string { return formatRate(t.median(r, s)) },
			func(s system) string { return formatRatio(t.ratio(r, s)) })
	}
	if len(ours) > 0 {
		line("geometric mean", "", func(system) string { return "" }, func(s system) string { return formatRatio(t.meanRatio(s)) })
	}
}

func formatRate(rate float64) string {
	if rate == 0 {
		return "failed"
	}
	return bench.FormatRate(rate)
}

func formatRatio(ratio float64) string {
	if ratio == 0 {
		return ""
	}
	return fmt.Sprintf("%.2f", ratio)
}

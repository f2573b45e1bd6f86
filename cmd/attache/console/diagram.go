package console

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/attache-mcp/attache/cmd/attache/graph"
	"github.com/attache-mcp/attache/internal/display"
)

// A diagram's measures, in pixels. Its text is monospaced, so that a box can be sized without a browser.
const (
	letterWidth = 7.3
	lineHeight  = 17
	lineLetters = 32
	// maxWrapped bounds the lines that one of a node's may become.
	maxWrapped = 3
	padding    = 10
	columnGap  = 56
	rowGap     = 14
	margin     = 8
)

// diagram is a chart laid out from left to right.
type diagram struct {
	Width, Height int
	Boxes         []box
	Arrows        []arrow
}

type box struct {
	X, Y, Width, Height int
	Rounded, Stacked    bool
	Lines               []label
	// Text is the whole of what Lines may have cut, and From names the boxes that lead here.
	Text, From string
}

type label struct {
	X, Y int
	Text string
}

type arrow struct {
	Path   string
	Dotted bool
}

func layOut(chart *graph.Chart) *diagram {
	incoming := make([][]graph.Edge, len(chart.Nodes))
	for _, edge := range chart.Edges {
		incoming[edge.To] = append(incoming[edge.To], edge)
	}
	columns, order := columnsOf(incoming)
	d := &diagram{Boxes: make([]box, len(chart.Nodes))}
	widths := make([]int, slices.Max(columns)+1)
	tallest := 0 // the first row is centred on it, so that its arrows are straight
	for i, node := range chart.Nodes {
		d.Boxes[i] = newBox(chart, node, incoming[i])
		widths[columns[i]], tallest = max(widths[columns[i]], d.Boxes[i].Width), max(tallest, d.Boxes[i].Height)
	}

	// free is where each column has room. An arrow that passes over a column takes a row of it.
	left, free := make([]int, len(widths)), make([]int, len(widths))
	for column := range widths {
		left[column], free[column] = margin, margin
		if column > 0 {
			left[column] = left[column-1] + widths[column-1] + columnGap
		}
	}
	for _, i := range order {
		b, column := &d.Boxes[i], columns[i]
		b.X, b.Y, b.Width = left[column], max(free[column], margin+(tallest-b.Height)/2), widths[column]
		if len(incoming[i]) > 0 {
			b.Y = max(b.Y, d.Boxes[incoming[i][0].From].middle()-b.Height/2)
		}
		free[column] = b.Y + b.Height + rowGap
		for line := range b.Lines {
			b.Lines[line].X, b.Lines[line].Y = b.X+padding+2, b.Y+padding+line*lineHeight+12
		}
	}
	for _, edge := range chart.Edges {
		from, to := d.Boxes[edge.From], d.Boxes[edge.To]
		x, y := from.X+from.Width, from.middle()
		path := fmt.Sprintf("M%d %d", x, y)
		if passed := free[columns[edge.From]+1 : max(columns[edge.To], columns[edge.From]+1)]; len(passed) > 0 {
			below := slices.Max(passed)
			for column := range passed {
				passed[column] = below + rowGap
			}
			path += curve(x, y, below) + fmt.Sprint("H", to.X-columnGap)
			x, y = to.X-columnGap, below
		}
		d.Arrows = append(d.Arrows, arrow{path + curve(x, y, to.middle()), edge.Dotted})
	}
	d.Width, d.Height = left[len(left)-1]+widths[len(widths)-1]+margin, slices.Max(free)
	return d
}

// curve crosses the gap between two columns.
func curve(x, fromY, toY int) string {
	return fmt.Sprintf("C%d %d %d %d %d %d", x+columnGap/2, fromY, x+columnGap/2, toY, x+columnGap, toY)
}

func (b box) middle() int { return b.Y + b.Height/2 }

// columnsOf puts each node one column past the furthest that leads to it. The loader has refused any cycle.
func columnsOf(incoming [][]graph.Edge) (columns, order []int) {
	columns = make([]int, len(incoming))
	var place func(node int) int
	place = func(node int) int {
		if columns[node] == 0 {
			for _, edge := range incoming[node] {
				columns[node] = max(columns[node], place(edge.From)+1)
			}
		}
		return columns[node]
	}
	for node := range incoming {
		place(node)
		order = append(order, node)
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(columns[a], columns[b]) })
	return columns, order
}

// wrap breaks a line after a space, a slash or a dot, where one is near enough to its end.
func wrap(line string) (lines []string) {
	rest := []rune(line)
	for len(rest) > lineLetters {
		end := lineLetters
		for at := lineLetters / 3; at < lineLetters; at++ {
			if strings.ContainsRune(" /.", rest[at]) {
				end = at + 1
			}
		}
		lines, rest = append(lines, string(rest[:end])), rest[end:]
	}
	return append(lines, string(rest))
}

func newBox(chart *graph.Chart, node graph.Node, incoming []graph.Edge) box {
	lines, from := slices.Clone(node.Lines), []string{}
	for _, edge := range incoming {
		from = append(from, chart.Nodes[edge.From].Lines[0])
		if edge.Label != "" {
			lines = append(lines, "prefix "+edge.Label)
		}
	}
	b := box{Rounded: node.Shape == graph.Rounded, Stacked: node.Shape == graph.Stacked, Text: strings.Join(lines, "; "), From: strings.Join(from, ", ")}
	for _, line := range lines {
		for _, text := range wrap(display.Line(line, maxWrapped*lineLetters)) {
			b.Lines, b.Width = append(b.Lines, label{Text: text}), max(b.Width, int(float64(len([]rune(text)))*letterWidth)+2*padding+4)
		}
	}
	b.Height = len(b.Lines)*lineHeight + 2*padding
	return b
}

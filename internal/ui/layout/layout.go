// Package layout places a topology's graph from left to right, with Dagre's algorithm.
package layout

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/d2lang/dagro"

	"github.com/spate-stream/spate/internal/meta"
)

// Sizes are in the page's pixels.
const (
	boxWidth, boxHeight     = 184, 92
	labelWidth, labelHeight = 88, 34
	// An edge that closes a cycle meets its boxes this far below the others.
	backDrop = 28
)

// MaxEdges bounds the work, and is more than a page can show legibly.
const MaxEdges = 300

// A Layout has a box for each component and a route for each edge, in the graph's order.
type Layout struct {
	Width  float64 `json:"width"`
	Height float64 `json:"height"`
	Boxes  []Box   `json:"boxes"`
	Routes []Route `json:"routes"`
}

// A Box is given by its top left corner.
type Box struct {
	X      float64 `json:"x"`
	Y      float64 `json:"y"`
	Width  float64 `json:"width"`
	Height float64 `json:"height"`
}

// A Route is an SVG path from an edge's source to its target, and a place on it for a label.
type Route struct {
	Path  string `json:"path"`
	Label Box    `json:"label"`
}

func boxAround(x, y, width, height float64) Box { return Box{x - width/2, y - height/2, width, height} }

// Of lays out a valid graph.
func Of(g *meta.Graph) (Layout, error) {
	if n := max(len(g.Edges), len(g.Components)); n > MaxEdges {
		return Layout{}, fmt.Errorf("a graph is drawn only if it has at most %d edges and as many components", MaxEdges)
	}
	in := dagro.LayoutInput{RankDir: "LR", RankSep: 72, NodeSep: 24, EdgeSep: 12, MarginX: 28, MarginY: 28}
	index := make(map[string]int)
	for i, c := range g.Components {
		index[c.Name] = i
		in.Nodes = append(in.Nodes, dagro.LayoutNode{ID: strconv.Itoa(i), Parent: -1, Width: boxWidth, Height: boxHeight})
	}
	for i, e := range g.Edges {
		edge := dagro.NewLayoutEdge(index[e.From], index[e.To])
		if e.Back { // Dagre might break the cycle elsewhere.
			edge.V, edge.W = edge.W, edge.V
		}
		edge.Name, edge.HasName = strconv.Itoa(i), true
		edge.Width, edge.Height, edge.LabelPos = labelWidth, labelHeight, "c"
		in.Edges = append(in.Edges, edge)
	}
	var out dagro.LayoutOutput
	if err := dagro.LayoutTyped(&in, &out); err != nil {
		return Layout{}, err
	}
	l := Layout{Width: out.Width, Height: out.Height}
	for _, n := range out.Nodes {
		l.Boxes = append(l.Boxes, boxAround(n.X, n.Y, n.Width, n.Height))
	}
	for i, e := range out.Edges {
		left, right := out.Nodes[in.Edges[i].V], out.Nodes[in.Edges[i].W]
		route := Route{Label: boxAround(e.X, e.Y, labelWidth, labelHeight)}
		if left == right {
			route.Path = loop(left, e)
		} else {
			route.Path = curve(waypoints(left, right, e.Points[1:len(e.Points)-1], g.Edges[i].Back))
		}
		l.Routes = append(l.Routes, route)
	}
	return l, nil
}

// waypoints leads from the side of one box to that of another. The points between them
// are by turns in a column of labels and in one of boxes, and each column is crossed on the level.
func waypoints(left, right dagro.NodeLayout, between []dagro.Point, back bool) []dagro.Point {
	var drop float64
	if back {
		drop = backDrop
	}
	points := []dagro.Point{{X: left.X + boxWidth/2, Y: left.Y + drop}}
	for i, p := range between {
		reach := [...]float64{labelWidth, boxWidth}[i%2] / 2
		points = append(points, dagro.Point{X: p.X - reach, Y: p.Y}, dagro.Point{X: p.X + reach, Y: p.Y})
	}
	if points = append(points, dagro.Point{X: right.X - boxWidth/2, Y: right.Y + drop}); back {
		slices.Reverse(points)
	}
	return points
}

// curve returns a path that is level at each point.
func curve(points []dagro.Point) string {
	var path strings.Builder
	fmt.Fprintf(&path, "M%.1f,%.1f", points[0].X, points[0].Y)
	for i, to := range points[1:] {
		bend := (points[i].X + to.X) / 2
		fmt.Fprintf(&path, "C%.1f,%.1f %.1f,%.1f %.1f,%.1f", bend, points[i].Y, bend, to.Y, to.X, to.Y)
	}
	return path.String()
}

// loop returns a path from under a box, through its label, and back.
func loop(box dagro.NodeLayout, label dagro.EdgeLayout) string {
	const reach = (boxWidth + labelWidth) / 4
	bottom := box.Y + boxHeight/2
	return fmt.Sprintf("M%.1f,%.1fV%.1fH%.1fV%.1f", box.X+reach, bottom, label.Y, box.X-reach, bottom)
}

package config

// Approvals says which kinds of approval filter a tree has. The loader sets it, since they decide what is routed.
type Approvals struct {
	// ByCaller is where the first filter without by stands, and ByOthers the first with it.
	ByCaller, ByOthers Pos
}

func findApprovals(root *Server) (found Approvals) {
	root.Walk(func(server *Server) {
		for _, filter := range server.Filters {
			if filter.Kind.Value != "approval" {
				continue
			}
			first := &found.ByCaller
			if filter.Settings.has("by") {
				first = &found.ByOthers
			}
			if *first == (Pos{}) {
				*first = filter.Kind.Pos
			}
		}
	})
	return found
}

func (r Raw) has(name string) bool {
	if !r.IsSet() {
		return false
	}
	key, _ := member(r.node, name)
	return key != nil
}

// KeepsApprovals reports whether a call can leave a pending approval.
func (e *Endpoint) KeepsApprovals() bool {
	return e != nil && (e.Approvals.ByOthers != Pos{} || e.Approvals.ByCaller != Pos{} && e.SignIn() != nil)
}

package mount

import "github.com/attache-mcp/attache/internal/config"

// Step is a workflow's call of a tool, both under the names that some server above gives them.
type Step struct {
	Workflow, Tool string
	// Server is the workflow's own.
	Server string
}

// MountedSteps returns the tool steps of everything that a server mounts, under its own names.
func MountedSteps(server *config.Server) (all []Step) {
	for _, mount := range server.Mounts {
		for _, step := range append(ownSteps(mount.Server), MountedSteps(mount.Server)...) {
			all = append(all, Step{ListedName(mount, step.Workflow), ListedName(mount, step.Tool), step.Server})
		}
	}
	return all
}

// ListedName returns what a mount lists one of its server's tools as, where no other name clashes with it.
func ListedName(mount *config.Mount, name string) string {
	if override, _ := mount.Override.Get(name); override != nil {
		name = override.Name.Or(name)
	}
	if !mount.Prefix.IsSet() || mount.PrefixWhen.Value == "clash" {
		return name
	}
	return PrefixOf(mount).name(name)
}

func ownSteps(server *config.Server) (all []Step) {
	add := func(workflow config.Text, work *config.Work) {
		for _, reach := range work.Reaches(server) {
			if reach.Tool.IsSet() {
				all = append(all, Step{workflow.Value, reach.Tool.Value, server.Name.Value})
			}
		}
	}
	for _, tool := range server.Tools {
		add(tool.Name, &tool.Work)
	}
	for _, resource := range server.Resources {
		add(resource.Name, &resource.Work)
	}
	return all
}

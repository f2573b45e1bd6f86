package config

import (
	"reflect"
	"regexp"

	"go.yaml.in/yaml/v4"
)

// Variable is the value of a child's environment variable. It is a Template if it reads principal or
// result, and otherwise Text, in which any other ${…} is left for the child.
type Variable struct {
	Text
	Template Template
}

var readsCaller = regexp.MustCompile(`(^|[^$])(\$\$)*\$\{([^}]*[^}\w./:-])?(principal|result)[.\[]`)

func (v *Variable) decode(d *decoder, node *yaml.Node, f *field) bool {
	if !d.literal && readsCaller.MatchString(node.Value) {
		return v.Template.decode(d, node, f)
	}
	return d.value(node, reflect.ValueOf(&v.Text).Elem(), f)
}

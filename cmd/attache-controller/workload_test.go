package main

import (
	"os"
	"reflect"
	"regexp"
	"testing"

	"k8s.io/apimachinery/pkg/util/yaml"
)

func TestPodsHaveTheChartsResources(t *testing.T) {
	text, err := os.ReadFile("../../deploy/helm/attache/values.yaml")
	if err != nil {
		t.Fatal(err)
	}
	var chart map[string]any
	if err := yaml.Unmarshal(text, &chart); err != nil {
		t.Fatal(err)
	}
	var got []any
	for _, line := range regexp.MustCompile(`resources: (.*)`).FindAllStringSubmatch(workloadSource, -1) {
		var resources any
		if err := yaml.Unmarshal([]byte(line[1]), &resources); err != nil {
			t.Fatal(err)
		}
		got = append(got, resources)
	}
	if want := []any{chart["egressResources"], chart["resources"]}; !reflect.DeepEqual(got, want) {
		t.Errorf("the containers have %v, and the chart's %v", got, want)
	}
}

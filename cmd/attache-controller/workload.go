package main

import (
	"bytes"
	"context"
	"crypto/sha256"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"text/template"

	"github.com/go-json-experiment/json"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/attache-mcp/attache/cmd/attache/resources"
	"github.com/attache-mcp/attache/internal/config"
)

//go:embed workload.yaml.tmpl
var workloadSource string

var workloadTemplate = template.Must(template.New("workload").Funcs(template.FuncMap{"json": func(value any) (string, error) {
	encoded, err := json.Marshal(value, json.Deterministic(true))
	return string(encoded), err
}}).Parse(workloadSource))

// objectsOf returns all that a gateway needs, in the order in which to apply it: the mesh's rules,
// then the file, which a processor takes only once its Envoy has them, and then the pods.
func (r *reconciler) objectsOf(ctx context.Context, assembly *resources.Assembly) ([]*object, error) {
	printed, err := assembly.PrintMesh(ctx)
	if err != nil {
		return nil, err
	}
	rules, err := parseObjects(printed)
	if err != nil {
		return nil, err
	}
	var text bytes.Buffer
	err = workloadTemplate.Execute(&text, map[string]any{
		"Gateway": assembly.Gateway, "Files": assembly.Files, "Image": r.Image, "State": assembly.State, "Start": startDigest(rules, assembly.State),
		"Folder": resources.Folder, "ToolFile": resources.ToolFile,
	})
	if err != nil {
		return nil, err
	}
	workload, err := parseObjects(text.Bytes())
	if err != nil {
		return nil, err
	}
	if err := patchPods(workload[len(workload)-1], assembly.Gateway.Spec.PodTemplate); err != nil {
		return nil, fmt.Errorf("spec.podTemplate: %w", err)
	}
	return append(rules, workload...), nil
}

func parseObjects(text []byte) (objects []*object, err error) {
	stream := yaml.NewYAMLToJSONDecoder(bytes.NewReader(text))
	for {
		var next *object
		switch err := stream.Decode(&next); {
		case errors.Is(err, io.EOF):
			return objects, nil
		case err != nil:
			return nil, err
		case next != nil:
			objects = append(objects, next)
		}
	}
}

// startDigest changes with what a pod reads only as it starts: where its state is, and its own
// Envoy's bootstrap. It is too short to confirm a guess at the password in a Redis URL.
func startDigest(rules []*object, state config.State) string {
	digest := sha256.New()
	_, _ = fmt.Fprintln(digest, state.Redis.Value, state.File.Value, state.Timeout.Value) // a hash takes any write
	for _, o := range rules {
		if o.GetKind() == resources.KindConfigMap {
			_, _ = fmt.Fprint(digest, o.Object["data"])
		}
	}
	return fmt.Sprintf("%.3x", digest.Sum(nil))
}

// patchPods merges as kubectl patch does, so that containers, variables and volumes go by name.
func patchPods(deployment *object, podTemplate []byte) error {
	if podTemplate == nil {
		return nil
	}
	var patch map[string]any
	if err := yaml.Unmarshal(podTemplate, &patch); err != nil {
		return err
	}
	pods, _, err := unstructured.NestedMap(deployment.Object, "spec", "template")
	if err != nil {
		return err
	}
	merged, err := strategicpatch.StrategicMergeMapPatch(pods, patch, corev1.PodTemplateSpec{})
	if err != nil {
		return err
	}
	return unstructured.SetNestedMap(deployment.Object, merged, "spec", "template")
}

// isRolledOut reports whether an object is a Deployment whose pods are all current and available.
func isRolledOut(o *object) bool {
	number := func(path ...string) int64 {
		value, _, _ := unstructured.NestedInt64(o.Object, path...) // absent is 0
		return value
	}
	wanted := number("spec", "replicas")
	return o.GetKind() == "Deployment" && number("status", "observedGeneration") >= o.GetGeneration() &&
		number("status", "replicas") == wanted && number("status", "updatedReplicas") == wanted && number("status", "availableReplicas") == wanted
}

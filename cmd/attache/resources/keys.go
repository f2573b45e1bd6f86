package resources

import (
	"cmp"
	"path"
	"reflect"
	"slices"
	"strings"

	"github.com/attache-mcp/attache/compose/openapi"
	"github.com/attache-mcp/attache/filters"
	"github.com/attache-mcp/attache/internal/config"
)

// tenantKeys lists the keys that a ToolServer may use, by the type that they fill. Any other is
// refused, so a new key is closed to tenants until it is listed here. List one only if it starts no
// program, opens no path, connects only through the server's egress.hosts, changes nothing outside
// the server's prefix, and cannot fail a load that passed offline.
var tenantKeys = map[string]string{
	"config.Mount": "prefix scope only except override hide_secrets",
	"config.Server": "name version instructions status ttl timeout scopes scope egress defaults credentials tools resources prompts " +
		"upstream openapi grpc filters strict_arguments",
	"config.Egress":   "hosts requests allow_private",
	"config.Override": "name title description annotations scope arguments response",
	"config.Exposure": "only except",
	"config.Selector": "annotations",
	"config.Hints":    "readOnlyHint destructiveHint idempotentHint openWorldHint",
	"config.Filter":   "rbac quota policy content versions approval hook webhook budget cache",

	"config.Listed":         "name title description meta scope",
	"config.Work":           "static http grpc steps parallel timeout response",
	"config.Tool":           "version annotations input_schema output_schema summary task result fill_defaults error_text",
	"config.Step":           "name depends_on condition continue_on_error for_each concurrency http grpc tool",
	"config.Response":       "template js lua",
	"config.Resource":       "uri mime_type file output_schema values list",
	"config.Prompt":         "arguments messages",
	"config.PromptArgument": "name title description required values",
	"config.PromptMessage":  "role text content",

	"rest.HTTP": "url method headers cookies query body body_base64 form multipart query_schema body_schema parse separator ok " +
		"timeout follow_redirects retry repeat",
	"rest.Defaults":     "base_url",
	"rest.Retry":        "max_attempts retry_on backoff",
	"rest.Repeat":       "while with collect every max",
	"toolstep.Settings": "name arguments",
	"proxy.Settings":    "url protocol tools prompts resources instructions scopes list_ttl idle_timeout timeout",
	"openapi.Settings":  "spec base_url tags operations methods except output_schemas",
	"grpc.Settings":     "url only except descriptors protos output_schemas",
	"grpc.CallKeys":     "metadata timeout retry max_messages",
	"grpc.Step":         "method message server",

	"credentials.Settings":    "headers basic client_credentials token_exchange jwt_bearer lookup account",
	"basic.Settings":          "username password",
	"oauth.Client":            "token_url client_id client_secret scopes audience resource private_key_jwt parameters",
	"oauthclient.KeySettings": "key key_id cert algorithm audience",
	"lookup.Settings":         "http ttl missing",
	"account.Settings":        "authorize_url token_url client_id client_secret scopes resource parameters ask",

	"rule.Settings":     "name mode tools kinds servers annotations principals when nested unmatched_globs",
	"rbac.Settings":     "default combine rules",
	"rbac.Grant":        "principals allow deny",
	"quota.Settings":    "max per rules",
	"quota.Rate":        "tools principals max per",
	"policy.Settings":   "event cel rego rego_source message",
	"content.Settings":  "secrets pii",
	"versions.Settings": "lockfile block_unlocked declared",
	"approval.Settings": "message by within notify",
	"approval.Notify":   "http",
	"hook.Settings":     "event js lua",
	"webhook.Settings":  "event http allow message rewrite",
	"budget.Settings":   "max_tokens ttl",
	"cache.Settings":    "ttl shared max_bytes",
}

// keyChecker holds a loaded mount to tenantKeys.
type keyChecker struct {
	problems *config.Problems
	files    Files
	mount    config.Pos
	seen     map[any]bool
}

func checkKeys(mount *config.Mount, files Files, problems *config.Problems) {
	(&keyChecker{problems, files, mount.Pos, map[any]bool{}}).walk(reflect.ValueOf(mount))
}

func (c *keyChecker) allows(owner reflect.Type, key string, at config.Pos) bool {
	allowed := slices.Contains(strings.Fields(tenantKeys[owner.String()]), key)
	if !allowed {
		c.problems.Errorf(cmp.Or(at, c.mount), "a ToolServer cannot use %s", key)
	}
	return allowed
}

func (c *keyChecker) walk(value reflect.Value) {
	switch value.Kind() {
	case reflect.Pointer:
		if !value.IsNil() && !c.seen[value.Interface()] {
			c.seen[value.Interface()] = true
			c.walk(value.Elem())
		}
	case reflect.Interface:
		c.walk(value.Elem())
	case reflect.Slice:
		for i := range value.Len() {
			c.walk(value.Index(i))
		}
	case reflect.Map:
		for _, member := range value.Seq2() {
			c.walk(member)
		}
	case reflect.Struct:
		c.inspect(value)
	}
}

func (c *keyChecker) inspect(value reflect.Value) {
	switch typed := value.Interface().(type) {
	case config.Data, config.File: // they hold no keys, and the loader was given only the server's own files
		return
	case config.Path:
		if _, own := c.files[path.Base(typed.Value)]; typed.IsSet() && (!own || path.Dir(typed.Value)+"/" != Folder) {
			c.problems.Errorf(typed.Pos, "expected ${configMapFile:NAME/KEY}")
		}
	case config.Filter:
		if shared, own := filters.Decode(&typed, &config.Problems{}); own != nil && c.allows(value.Type(), typed.Kind.Value, typed.Kind.Pos) {
			c.walk(reflect.ValueOf([]any{shared, own}))
		}
	case openapi.Settings:
		if typed.Describe().Remote {
			c.problems.Errorf(typed.Spec.Pos, "a document that cannot be fetched would stop every team's changes; keep it in a ConfigMap, as ${configMapFile:NAME/KEY}")
		}
	}
	c.fields(value)
}

func (c *keyChecker) fields(value reflect.Value) {
	for field, member := range value.Fields() {
		if !field.IsExported() || member.IsZero() {
			continue
		}
		key, _, _ := strings.Cut(field.Tag.Get("key"), ",")
		if written, knows := member.Interface().(interface{ IsSet() bool }); knows && !written.IsSet() {
			continue // a default
		}
		if blocks, ok := member.Interface().(config.Blocks); ok {
			for _, block := range blocks {
				if c.allows(value.Type(), block.Key, block.Pos) {
					c.walk(reflect.ValueOf(block.Value))
				}
			}
		} else if key == "" || c.allows(value.Type(), key, firstPos(member)) {
			c.walk(member)
		}
	}
}

// firstPos returns where a value, or the first thing in it, was written.
func firstPos(value reflect.Value) config.Pos {
	value = reflect.Indirect(value)
	switch {
	case value.Kind() == reflect.Slice && value.Len() > 0:
		return firstPos(value.Index(0))
	case value.Kind() != reflect.Struct:
		return config.Pos{}
	case value.FieldByName("Pos").IsValid():
		pos, _ := reflect.TypeAssert[config.Pos](value.FieldByName("Pos"))
		return pos
	}
	return firstPos(value.FieldByName("Key"))
}

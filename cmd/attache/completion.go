package main

import (
	"fmt"
	"strings"

	"github.com/alecthomas/kong"
)

type completionCommand struct {
	Shell string `arg:"" enum:"bash,zsh,fish" help:"One of ${enum}."`
}

func (*completionCommand) Help() string {
	return example("source <(attache completion bash)", "attache completion fish | source")
}

// Run writes the script from the parser's own model, so that it has every command and flag.
func (c *completionCommand) Run(parsed *kong.Context) error {
	switch c.Shell {
	case "fish":
		printFishCompletion(parsed.Model.Node)
	case "zsh":
		fmt.Println("autoload -U +X bashcompinit && bashcompinit")
		fallthrough
	default:
		printBashCompletion(parsed.Model.Node)
	}
	return nil
}

func flagsOf(command *kong.Node) (flags []*kong.Flag) {
	for _, group := range command.AllFlags(true) {
		flags = append(flags, group...)
	}
	return flags
}

func choicesOf(value *kong.Value) string { return strings.ReplaceAll(value.Enum, ",", " ") }

// printBashCompletion offers commands, flags and their choices, and leaves the rest to file names.
func printBashCompletion(root *kong.Node) {
	fmt.Print("_attache() {\n  local word=${COMP_WORDS[COMP_CWORD]} choices=\n  case \"${COMP_WORDS[1]} ${COMP_WORDS[COMP_CWORD-1]} $word\" in\n")
	var commands []string
	for _, command := range root.Leaves(true) {
		commands = append(commands, command.Name)
		var names []string
		for _, flag := range flagsOf(command) {
			names = append(names, "--"+flag.Name)
			if flag.Enum != "" {
				fmt.Printf("    '%s --%s '*) choices='%s' ;;\n", command.Name, flag.Name, choicesOf(flag.Value))
			}
		}
		fmt.Printf("    '%s '*' -'*) choices='%s' ;;\n", command.Name, strings.Join(names, " "))
		if len(command.Positional) > 0 && command.Positional[0].Enum != "" {
			fmt.Printf("    '%[1]s %[1]s '*) choices='%s' ;;\n", command.Name, choicesOf(command.Positional[0]))
		}
	}
	fmt.Printf("  esac\n  [ \"$COMP_CWORD\" = 1 ] && choices='%s --help --version'\n", strings.Join(commands, " "))
	fmt.Print("  COMPREPLY=($(compgen -W \"$choices\" -- \"$word\"))\n}\ncomplete -o default -F _attache attache\n")
}

func printFishCompletion(root *kong.Node) {
	quote := strings.NewReplacer(`\`, `\\`, `'`, `\'`).Replace
	for _, command := range root.Leaves(true) {
		fmt.Printf("complete -c attache -f -n __fish_use_subcommand -a %s -d '%s'\n", command.Name, quote(command.Help))
		for _, flag := range flagsOf(command) {
			value := " -r"
			if flag.IsBool() {
				value = ""
			} else if flag.Enum != "" {
				value = fmt.Sprintf(" -x -a '%s'", choicesOf(flag.Value))
			}
			fmt.Printf("complete -c attache -n '__fish_seen_subcommand_from %s' -l %s%s -d '%s'\n", command.Name, flag.Name, value, quote(flag.Help))
		}
	}
}

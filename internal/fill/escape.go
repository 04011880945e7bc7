package fill

import (
	"fmt"
	"net/url"
	"regexp"
	"strings"
	"text/template"
	"text/template/parse"

	"github.com/spillway-queue/spillway/internal/decode"
)

var (
	jsonLiteral = regexp.MustCompile(`^(true|false|null|-?(0|[1-9]\d*)(\.\d+)?)$`)
	jsonEscapes = regexp.MustCompile(`\\.`)
)

func quoted(value any) string {
	text, _ := decode.Marshal(fmt.Sprint(value)) // text always encodes
	return string(text)
}

var functions = template.FuncMap{
	"raw": func(text string) string { return text },
	// This form is right in a path and in a query alike.
	"inURL":        func(value any) string { return strings.ReplaceAll(url.QueryEscape(fmt.Sprint(value)), "+", "%20") },
	"inJSONString": func(value any) string { return strings.TrimSuffix(quoted(value)[1:], `"`) },
	"asJSONValue": func(value any) string {
		if text := fmt.Sprint(value); jsonLiteral.MatchString(text) {
			return text
		}
		return quoted(value)
	},
}

// escape pipes each action that prints through the function for its place.
func escape(tree *parse.Tree, kind Kind) {
	if kind != URL && kind != JSON {
		return
	}
	quotes := 0
	walk(tree.Root, func(node parse.Node) {
		if text, ok := node.(*parse.TextNode); ok {
			quotes += strings.Count(jsonEscapes.ReplaceAllString(string(text.Text), ""), `"`)
		}
		action, ok := node.(*parse.ActionNode)
		if !ok || len(action.Pipe.Decl) > 0 || action.Pipe.Cmds[len(action.Pipe.Cmds)-1].Args[0].String() == "raw" {
			return
		}
		function := "inURL"
		if kind == JSON {
			function = [2]string{"asJSONValue", "inJSONString"}[quotes%2]
		}
		action.Pipe.Cmds = append(action.Pipe.Cmds, &parse.CommandNode{
			NodeType: parse.NodeCommand, Args: []parse.Node{parse.NewIdentifier(function).SetTree(tree)},
		})
	})
}

/* The shells' side of completion. PROGRAM stands for the program's name. */
#include "common/manual/completion.h"

// clang-format off
static const char *const scripts[] = {
	[FS_SHELL_BASH] =
	"# shellcheck shell=bash\n"
	"# Completion of PROGRAM in bash.\n"
	"_PROGRAM() {\n"
	"	local line=${COMP_LINE:0:COMP_POINT} words=() word\n"
	"	# bash splits words at = and : too. Join those again.\n"
	"	for word in \"${COMP_WORDS[@]:0:COMP_CWORD+1}\"; do\n"
	"		[[ ${#words[@]} -gt 0 && $line != [[:blank:]]* ]] || words+=('')\n"
	"		line=${line#\"${line%%[![:blank:]]*}\"}\n"
	"		words[-1]+=${line:0:${#word}}\n"
	"		line=${line:${#word}}\n"
	"	done\n"
	"	words=(\"${words[@]//[\\'\\\"]/}\")\n"
	"	COMPREPLY=()\n"
	"	while IFS=$'\\t' read -r word _; do\n"
	"		case $word in\n"
	"		:files) compopt -o default ;;\n"
	"		:directories) compopt -o dirnames ;;\n"
	"		:commands) compopt -o default && mapfile -t COMPREPLY < <(compgen -c -- \"$2\") ;;\n"
	"		*) COMPREPLY+=(\"${word:${#words[-1]}-${#2}}\") ;;\n"
	"		esac\n"
	"	done < <(\"${1/#\\~/$HOME}\" " FS_COMPLETE_WORD " \"${words[@]:1}\" 2>/dev/null)\n"
	"}\n"
	"complete -F _PROGRAM PROGRAM\n",

	[FS_SHELL_ZSH] =
	"#compdef PROGRAM\n"
	"_PROGRAM() {\n"
	"	local line program=${words[1]/#\\~/$HOME} before=$compstate[nmatches]\n"
	"	local -a offers typed=(\"${(@Q)words[2,CURRENT-1]}\" \"$PREFIX\")\n"
	"	for line in ${(f)\"$($program " FS_COMPLETE_WORD " \"${typed[@]}\" 2>/dev/null)\"}; do\n"
	"		case $line in\n"
	"		:files) compset -P 1 '--*='; _files ;;\n"
	"		:directories) compset -P 1 '--*='; _files -/ ;;\n"
	"		:commands) _command_names -e ;;\n"
	"		*$'\\t') offers+=(\"${${line%?}//:/\\\\:}\") ;;\n"
	"		*) offers+=(\"${${line%%$'\\t'*}//:/\\\\:}:${line#*$'\\t'}\") ;;\n"
	"		esac\n"
	"	done\n"
	"	(( $#offers )) && _describe PROGRAM offers\n"
	"	(( compstate[nmatches] > before ))\n"
	"}\n"
	"# Loaded from $fpath, or sourced.\n"
	"if [[ $funcstack[1] == _PROGRAM ]]; then _PROGRAM \"$@\"; else compdef _PROGRAM PROGRAM; fi\n",
};
// clang-format on

void fs_completion_put_script(const char *program, enum fs_shell shell, struct fs_buffer *out)
{
	const char *rest = scripts[shell];
	for (const char *name; (name = strstr(rest, "PROGRAM")); rest = name + strlen("PROGRAM"))
		fs_buffer_printf(out, "%.*s%s", (int)(name - rest), rest, program);
	fs_buffer_puts(out, rest);
}

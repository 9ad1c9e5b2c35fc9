#include "cli/commands/suggest.h"

#include <ctype.h>

#include "cli/commands/invocation.h"
#include "common/base/text.h"

static const char *suggest_verb(const struct fs_command *command, const char *operand,
				char hint[static FS_SUGGESTION_MAX])
{
	const char *verbs = command->verbs ?: command->operands[0] ?: "";
	char choices[FS_SUGGESTION_MAX];
	verbs += *verbs == '[';
	snprintf(choices, sizeof choices, "%.*s", (int)strcspn(verbs, "] "), verbs);
	if (!operand || !islower((unsigned char)*choices) || fs_choice_find(choices, operand) >= 0)
		return "";
	return fs_choice_suggest(choices, operand, hint);
}

static const char *suggest_name(const struct fs_invocation *invocation, char hint[static FS_SUGGESTION_MAX])
{
	const struct fs_process_request *process = &invocation->process;
	const Fs__Filter everything = FS__FILTER__INIT;
	void *reply = NULL;
	if (!(process->service || process->host) ||
	    fs_failed(fs_invocation_call(invocation, "Hosts", &everything.base, &reply)))
		return "";
	const Fs__HostsReply *hosts = reply;
	struct fs_nearest nearest = { .typed = process->service ?: process->host };
	for (size_t i = 0; hosts && i < hosts->n_hosts; i++) {
		const Fs__HostSummary *summary = hosts->hosts[i];
		if (!process->service && summary->host)
			fs_nearest_offer(&nearest, summary->host->name);
		for (size_t j = 0; process->service && summary->status && j < summary->status->n_services;
		     j++)
			fs_nearest_offer(&nearest, summary->status->services[j]);
	}
	if (!nearest.name || fs_equal(nearest.name, nearest.typed))
		return "";
	snprintf(hint, FS_SUGGESTION_MAX, " (did you mean %s?)", nearest.name);
	return hint;
}

struct fs_error *fs_suggest(const struct fs_invocation *invocation, const char *operand,
			    struct fs_error *error)
{
	char room[FS_SUGGESTION_MAX], text[FS_ERROR_TEXT_MAX];
	const char *hint = !error		     ? ""
			   : error->code == FS_USAGE ? suggest_verb(invocation->command, operand, room)
			   : error->code == FS_GONE  ? suggest_name(invocation, room)
						     : "";
	if (!*hint)
		return error;
	const char *remedy = strstr(fs_error_format(error, text), "; fix: ") ?: text + strlen(text);
	enum fs_code code = error->code;
	fs_error_free(error);
	return fs_error_new(code, "%.*s%s%s", (int)(remedy - text), text, hint, remedy);
}

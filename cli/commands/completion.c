#include "cli/commands/completion.h"

#include <ctype.h>

#include "cli/commands/invocation.h"
#include "cli/render/output.h"
#include "common/base/file.h"
#include "common/base/text.h"

#define SHELLS "bash|zsh" /* in the order of enum fs_shell */
/* The user is holding a key. */
#define PATIENCE (2 * FS_SECOND)

enum {
	CRASHES_OFFERED = 50
};

/* From a line that is not finished, takes only the options that say which aggregator to ask. */
static struct fs_error *find_server(const struct fs_completion *completion, struct fs_invocation *invocation)
{
	struct fs_options options = { .settings = invocation, .arena = invocation->arena };
	fs_options_add(&options, fs_common_options);
	FS_TRY(fs_options_parse(&options, 0, NULL));
	for (size_t i = 0; i + 1 < completion->word_count; i++) {
		char *name = fs_arena_strdup(invocation->arena, completion->words[i]), *rest = name;
		FS_NEED(name);
		strsep(&rest, "=");
		int index = fs_starts_with(name, "--") ? fs_options_find(&options, name + 2) : -1;
		if (index < 0)
			continue;
		const char *value = rest ?: options.rows[index]->arg ? completion->words[++i] : "true";
		if (fs_starts_with(value, "~/"))
			FS_NEED(value = fs_arena_printf(invocation->arena, "%s%s", getenv("HOME") ?: "",
							value + 1));
		options.given |= UINT64_C(1) << index;
		FS_TRY(fs_option_set(options.rows[index], value, invocation, invocation->arena));
	}
	return fs_invocation_complete(invocation, &options);
}

static struct fs_error *ask(const struct fs_completion *completion, struct fs_arena *arena,
			    const char *method, const ProtobufCMessage *request, void **ret_reply)
{
	struct fs_invocation invocation = { .arena = arena };
	FS_TRY(find_server(completion, &invocation));
	FS_AUTO(rpc_client) struct fs_rpc_client *client = NULL;
	FS_TRY(fs_invocation_open_client(&invocation, FS_ROLE_READER, &client));
	struct fs_rpc_call call = { &fs__query__descriptor, method, request, PATIENCE, .arena = arena };
	FS_TRY(fs_rpc_call(client, &call));
	*ret_reply = call.reply;
	return NULL;
}

static struct fs_error *offer_fleet(struct fs_completion *completion, struct fs_arena *arena, bool services)
{
	const Fs__Filter everything = FS__FILTER__INIT;
	void *reply = NULL;
	FS_TRY(ask(completion, arena, "Hosts", &everything.base, &reply));
	const Fs__HostsReply *hosts = reply;
	for (size_t i = 0; hosts && i < hosts->n_hosts; i++) {
		const Fs__HostSummary *summary = hosts->hosts[i];
		if (!services && summary->host)
			fs_completion_offer(completion, summary->host->name, "");
		for (size_t j = 0; services && summary->status && j < summary->status->n_services; j++)
			fs_completion_offer(completion, summary->status->services[j], "");
	}
	return NULL;
}

static struct fs_error *offer_crashes(struct fs_completion *completion, struct fs_arena *arena)
{
	Fs__Filter filter = FS__FILTER__INIT;
	filter.limit = CRASHES_OFFERED;
	filter.span_ns = fs_crashes_command.default_span;
	Fs__CrashesRequest request = FS__CRASHES_REQUEST__INIT;
	request.filter = &filter;
	void *reply = NULL;
	FS_TRY(ask(completion, arena, "Crashes", &request.base, &reply));
	const Fs__CrashesReply *crashes = reply;
	for (size_t i = 0; crashes && i < crashes->n_signatures; i++)
		fs_completion_offer(completion, crashes->signatures[i]->id, crashes->signatures[i]->title);
	return NULL;
}

static void offer_processes(struct fs_completion *completion, bool by_name)
{
	FS_AUTO(dir) DIR *all = fs_dir_list(AT_FDCWD, "/proc");
	FS_AUTO(buffer) struct fs_buffer text = { 0 };
	for (const struct dirent *entry; all && (entry = readdir(all));) {
		char path[sizeof entry->d_name + sizeof "/cmdline"];
		snprintf(path, sizeof path, "%s/cmdline", entry->d_name);
		/* The kernel's threads have no command line. */
		if (!isdigit((unsigned char)*path) ||
		    fs_failed(fs_file_read(dirfd(all), path, FS_MIB, &text)) || !text.size)
			continue;
		snprintf(path, sizeof path, "%s/comm", entry->d_name);
		if (fs_failed(fs_file_read(dirfd(all), path, FS_KIB, &text)) || !text.size)
			continue;
		const char *name = fs_text_trim((char *)text.data);
		fs_completion_offer(completion, by_name ? name : entry->d_name, by_name ? "" : name);
	}
}

static bool names_a_host(const struct fs_completion *completion)
{
	for (size_t i = 0; i < completion->word_count; i++)
		if (fs_starts_with(completion->words[i], "--host"))
			return true;
	return false;
}

void fs_cli_offer_values(struct fs_completion *completion)
{
	FS_AUTO(arena) struct fs_arena arena = { 0 };
	const char *option = completion->option ? completion->option->name : "";
	const char *operand = completion->option ? "" : completion->value_name;
	if (fs_equal(option, "service") || fs_equal(option, "host"))
		fs_error_free(offer_fleet(completion, &arena, fs_equal(option, "service")));
	else if (fs_equal(option, "by"))
		fs_completion_offer_choices(completion, "host|service|release|thread|module");
	else if (fs_equal(operand, "ID"))
		fs_error_free(offer_crashes(completion, &arena));
	else if ((fs_equal(operand, "TARGET") || strstr(operand, "PID")) && !names_a_host(completion))
		offer_processes(completion,
				!strstr(operand, "PID") && !isdigit((unsigned char)*completion->typed));
}

static struct fs_error *run(struct fs_invocation *invocation)
{
	const char *name = invocation->operands.items[0];
	FS_AUTO(buffer) struct fs_buffer script = { 0 };
	fs_completion_put_script(FS_CLI_NAME, (enum fs_shell)fs_choice_find(SHELLS, name), &script);
	FS_TRY(fs_buffer_check(&script));
	if (!invocation->json)
		return fs_write_output(script.data, script.size);
	FS_AUTO(page) struct fs_page page = fs_page_begin(invocation->arena);
	fs_page_json(&page,
		     FS_JSON_OBJECT({ "shell", json_string(name) },
				    { "script", json_string(fs_buffer_text(&script)) }),
		     false);
	return fs_page_print(&page);
}

static struct fs_error *take_words(struct fs_invocation *invocation, const struct fs_strings *words,
				   char **after_dashes)
{
	if (words->count != 1 || after_dashes || fs_choice_find(SHELLS, words->items[0]) < 0)
		return fs_error_remedy(fs_error_new(FS_USAGE, "completion takes the name of one shell"),
				       "name bash or zsh");
	invocation->operands = *words;
	invocation->needs_no_server = true;
	return NULL;
}

const struct fs_command fs_completion_command = {
	.name = "completion",
	.operands = { "SHELL" },
	.verbs = SHELLS,
	.summary = "The script that completes commands in bash or zsh",
	.description = "Prints the script with which Tab completes commands, options, services, hosts\n"
		       "and crash IDs. SHELL is bash or zsh. 'cmake --install' puts both scripts where\n"
		       "the shells find them. Without that, add to ~/.bashrc (in ~/.zshrc, for zsh):\n\n"
		       "  source <(" FS_CLI_NAME " completion bash)",
	.example = "completion bash",
	.takes_no_filters = true,
	.take_words = take_words,
	.run = run,
};

#include "cli/commands/process.h"

#include "common/base/text.h"

struct fs_error *fs_process_take_target(struct fs_invocation *invocation, const struct fs_strings *given,
					char **after_dashes)
{
	struct fs_strings words = *given;
	for (char **word = after_dashes; word && *word; word++)
		FS_TRY(fs_strings_add(&words, invocation->arena, *word));
	struct fs_process_request *process = &invocation->process;
	const char *name = invocation->command->name;
	if (process->executable && !process->core)
		return fs_error_new(FS_USAGE,
				    "--executable is for a core file; fix: add --core FILE, or leave it out");
	const char *other = process->core ? "--core" : process->command ? "a command" : NULL;
	if (other && process->service)
		return fs_error_new(FS_USAGE, "both --service and %s say what to inspect; fix: give one",
				    other);
	other = process->service ? "--service" : other;
	if (other && words.count)
		return fs_error_new(FS_USAGE, "both '%s' and %s say what to inspect; fix: give one",
				    words.items[0], other);
	if (words.count > 1)
		return fs_error_new(FS_USAGE,
				    "unexpected argument '%s'; fix: see '" FS_CLI_NAME " %s --help'",
				    words.items[1], name);
	if (!other && (!words.count || !*words.items[0]))
		return fs_error_new(
			FS_USAGE,
			"TARGET is missing; fix: give a PID or a process's name, as in '" FS_CLI_NAME " %s'",
			invocation->command->example);
	process->target = other ? NULL : words.items[0];
	invocation->needs_no_server = !process->host && !process->service;
	return NULL;
}

static struct fs_error *encode_name(const char *text, Fs__InspectTarget *target)
{
	uint64_t pid = 0;
	if (text[strspn(text, "0123456789")]) {
		target->name = text;
		return fs_text_is_clean(text, FS_STRING_MAX)
			       ? NULL
			       : fs_error_new(FS_USAGE, "the name '%s' is not UTF-8; fix: give the PID",
					      text);
	}
	if (!fs_parse_uint(text, &pid) || !pid || pid > INT32_MAX)
		return fs_error_remedy(
			fs_error_new(FS_GONE, "no such process: none can have the PID %s", text),
			"find the PID with ps, or give the process's name");
	target->pid = (uint32_t)pid;
	return NULL;
}

static struct fs_error *encode_target(const struct fs_invocation *invocation, Fs__InspectTarget **ret)
{
	const struct fs_process_request *process = &invocation->process;
	Fs__InspectTarget *target;
	FS_NEED(FS_MESSAGE_NEW(invocation->arena, target, inspect_target));
	*ret = target;
	if (process->core)
		target->core_file = fs_bytes(process->core, strlen(process->core));
	while (process->command && process->command[target->n_command])
		target->n_command++;
	FS_NEED(FS_ARENA_NEW(invocation->arena, target->command, target->n_command));
	for (size_t i = 0; process->command && i < target->n_command; i++)
		target->command[i] = fs_bytes(process->command[i], strlen(process->command[i]));
	return process->target ? encode_name(process->target, target) : NULL;
}

static struct fs_error *complete_request(const struct fs_invocation *invocation, Fs__InspectRequest *request)
{
	const struct fs_process_request *process = &invocation->process;
	request->debug_dirs = process->debug_dirs.items;
	request->n_debug_dirs = process->debug_dirs.count;
	request->executable = process->executable ?: "";
	return encode_target(invocation, &request->target);
}

struct fs_error *fs_process_prepare_order(struct fs_invocation *invocation, Fs__InspectRequest *request,
					  struct fs_relay_line *line, Fs__StartRequest **ret)
{
	Fs__StartRequest *start;
	FS_NEED(FS_MESSAGE_NEW(invocation->arena, start, start_request) &&
		FS_MESSAGE_NEW(invocation->arena, start->order, order));
	start->host = invocation->process.host ?: "";
	start->order->service = invocation->process.service ?: "";
	start->order->inspect = request;
	if (request)
		FS_TRY(complete_request(invocation, request));
	FS_TRY(fs_invocation_user(invocation, &start->order->user));
	*ret = start;
	line->timeout = invocation->timeout;
	return fs_invocation_open_client(invocation, FS_ROLE_OPERATOR, &line->client);
}

struct fs_error *fs_process_inspect(struct fs_invocation *invocation, Fs__InspectRequest *request,
				    struct fs_listener *listener)
{
	struct fs_relay_line line = { 0 };
	Fs__StartRequest *start = NULL;
	struct fs_error *error = NULL;
	FS_WAITING(invocation->process.command ? NULL
		   : invocation->process.core  ? "the core to be read"
					       : "the process");
	if (invocation->needs_no_server)
		error = complete_request(invocation, request)
				?: fs_inspect_locally(invocation->arena, request, invocation->json, listener);
	else
		error = fs_process_prepare_order(invocation, request, &line, &start)
				?: fs_inspect_remotely(invocation->arena, &line, start, listener);
	fs_rpc_client_close(line.client);
	return error;
}

struct fs_error *fs_process_report(struct fs_invocation *invocation, Fs__InspectRequest *request,
				   struct fs_listener *listener, const struct fs_page *page)
{
	FS_AUTO(error) struct fs_error *error = fs_process_inspect(invocation, request, listener);
	if (!page->text.size && !page->text.failed)
		return fs_take(error) ?: fs_process_unanswered(listener->closing_words);
	return fs_page_print(page) ?: fs_take(error);
}

struct fs_view fs_process_view(const struct fs_invocation *invocation, const char *host)
{
	return (struct fs_view){ .host = host,
				 .remote = !invocation->needs_no_server,
				 .json = invocation->json,
				 .one_line = invocation->process.count > 1,
				 .locals = invocation->process.locals,
				 .objects = invocation->process.objects,
				 .awaits = invocation->process.awaits,
				 .stacks_max = invocation->limit };
}

struct fs_error *fs_process_unanswered(const char *closing_words)
{
	if (*closing_words)
		return fs_error_new(FS_GONE, "%s", closing_words);
	return fs_error_new(FS_GONE, fs_interrupted() ? "interrupted before there was anything to report"
						      : "the inspection ended without a report");
}

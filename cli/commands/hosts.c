#include "cli/commands/invocation.h"
#include "common/base/text.h"
#include "proto/control.pb-c.h"
#include "proto/labels.h"

static struct fs_error *forget(struct fs_invocation *invocation)
{
	bool has_filter = invocation->since || invocation->until || invocation->services.count ||
			  invocation->hosts.count || invocation->releases.count || invocation->labels.count;
	if (has_filter || invocation->operands.count < 2)
		return fs_error_remedy(fs_error_new(FS_USAGE, "'hosts forget' takes a host's name%s",
						    has_filter ? ", and no filter" : ""),
				       "write it as in '" FS_CLI_NAME " hosts forget web-7'");
	Fs__ForgetHostsRequest request = FS__FORGET_HOSTS_REQUEST__INIT;
	request.name = invocation->operands.items[1];
	FS_TRY(fs_name_check(request.name));
	FS_TRY(fs_invocation_user(invocation, &request.user));
	return fs_invocation_ask(invocation, "ForgetHosts", &request.base, &fs_forgotten_renderer, NULL);
}

static struct fs_error *run(struct fs_invocation *invocation)
{
	if (!invocation->operands.count)
		return fs_invocation_ask_filtered(invocation, "Hosts", &fs_hosts_renderer);
	if (fs_equal(invocation->operands.items[0], "forget"))
		return forget(invocation);
	return fs_error_remedy(
		fs_error_new(FS_USAGE, "unexpected argument '%s'", invocation->operands.items[0]),
		"for a service give --service, and for a host --host");
}

const struct fs_command fs_hosts_command = {
	.name = "hosts",
	.operands = { "[forget]", "[NAME]" },
	.usage = "[OPTION]...\nforget NAME [OPTION]...",
	.summary = "Who reports, and how well; or retire a host",
	.description = "Lists every host that has reported, and what its agent cannot see. A host is\n"
		       "silent when it has missed three flushes without saying that it stops.\n"
		       "'hosts forget' takes a host, or those that fit a glob, off the list and ends\n"
		       "their alerts. Their data stays. It needs operator.token.",
	.example = "hosts --service nginx",
	.more_examples = "hosts forget 'canary-*'",
	.run = run,
};

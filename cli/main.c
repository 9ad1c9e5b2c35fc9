#include "cli/commands/command.h"
#include "common/base/log.h"

int main(int argc, char **argv)
{
	int status = 0;
	return fs_exit_status(FS_CLI_NAME, fs_cli_run(argc, argv, &status)) ?: status;
}

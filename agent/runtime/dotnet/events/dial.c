#include "agent/runtime/dotnet/events/dial.h"

#include <errno.h>
#include <inttypes.h>
#include <linux/openat2.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>

#include "common/base/clock.h"
#include "common/base/file.h"
#include "common/base/packet.h"
#include "common/base/procfs.h"
#include "common/base/text.h"

enum {
	CHANNEL = 3, /* in the child */
	ENTRIES_MAX = 200000,
	GUESSES_MAX = 16,
};

struct outcome {
	int number; /* an errno value; 0 comes with the socket */
	bool is_switched_off, has_own_folder;
};

struct search {
	const struct fs_peer *peer;
	int folder;
	uid_t owner;
	char prefix[48];
};

static const char *find_variable(const struct fs_buffer *environment, const char *name)
{
	const char *all = fs_buffer_text(environment);
	for (const char *entry = all; entry < all + environment->size; entry += strlen(entry) + 1)
		if (fs_starts_with(entry, name) && entry[strlen(name)] == '=')
			return entry + strlen(name) + 1;
	return "";
}

static bool is_switched_off(const struct fs_buffer *environment)
{
	static const char *const switches[] = { "DOTNET_EnableDiagnostics", "DOTNET_EnableDiagnostics_IPC",
						"COMPlus_EnableDiagnostics",
						"COMPlus_EnableDiagnostics_IPC" };
	for (size_t i = 0; i < FS_COUNT(switches); i++)
		if (fs_equal(find_variable(environment, switches[i]), "0"))
			return true;
	return false;
}

/* No link leads out of the process's root. */
static int open_folder(pid_t pid, const char *folder)
{
	char path[FS_PROC_PATH_MAX];
	FS_AUTO(fd)
	int root = open(fs_proc_path(path, pid, *folder == '/' ? "root" : "cwd"), O_PATH | O_CLOEXEC);
	struct open_how how = { .flags = O_PATH | O_DIRECTORY | O_CLOEXEC,
				.resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS };
	return root < 0 ? -1 : (int)syscall(SYS_openat2, root, folder, &how, sizeof how);
}

static bool leads_to(int socket, const struct fs_peer *peer)
{
	struct ucred credentials;
	struct fs_proc_stat stat;
	return getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &credentials,
			  &(socklen_t){ sizeof credentials }) == 0 &&
	       credentials.pid == peer->pid && !fs_failed(fs_proc_stat(peer->pid, &stat)) &&
	       stat.started == peer->started;
}

/* Gives an errno value. Nothing is ever written to a socket of another process. */
static int try_name(const struct search *search, const char *name, int *ret_socket)
{
	struct stat status;
	FS_AUTO(fd) int file = openat(search->folder, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
	if (file < 0 || fstat(file, &status) < 0)
		return errno;
	if (!S_ISSOCK(status.st_mode) || (status.st_uid != search->owner && status.st_uid != 0))
		return ENOENT;
	/* The real path may be too long for an address, and may change under us. */
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d", file);
	FS_AUTO(fd) int connection = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (connection < 0 || connect(connection, (struct sockaddr *)&address, sizeof address) < 0)
		return errno == ECONNREFUSED ? ENOENT : errno;
	if (!leads_to(connection, search->peer))
		return ENOENT;
	*ret_socket = fs_take_fd(&connection);
	return 0;
}

/* The name holds the start time that the process saw, which is another if its /proc or its clock is. */
static int try_other_names(const struct search *search, int *ret_socket)
{
	FS_AUTO(dir) DIR *list = fs_dir_list(search->folder, ".");
	const struct dirent *entry = NULL;
	int number = ENOENT;
	for (int seen = 0, tried = 0;
	     number && list && seen < ENTRIES_MAX && tried < GUESSES_MAX && (entry = readdir(list)); seen++) {
		if (!fs_starts_with(entry->d_name, search->prefix))
			continue;
		tried++;
		number = try_name(search, entry->d_name, ret_socket) ? ENOENT : 0;
	}
	return number;
}

static int connect_in(const struct fs_peer *peer, pid_t thread, const char *folder, int *ret_socket)
{
	FS_AUTO(buffer) struct fs_buffer status = { 0 };
	if (fs_failed(fs_proc_read(peer->pid, "status", &status)))
		return ESRCH;
	FS_AUTO(fd) int opened = open_folder(thread, folder);
	if (opened < 0)
		return errno;
	struct search search = { peer, opened, (uid_t)fs_proc_status_field(&status, "Uid", 10), "" };
	snprintf(search.prefix, sizeof search.prefix, "dotnet-diagnostic-%" PRIu64 "-",
		 fs_proc_status_field(&status, "NStgid", 10));
	char name[NAME_MAX];
	snprintf(name, sizeof name, "%s%" PRId64 "-socket", search.prefix,
		 peer->started / (FS_SECOND / sysconf(_SC_CLK_TCK)));
	int number = try_name(&search, name, ret_socket);
	return number == ENOENT ? try_other_names(&search, ret_socket) : number;
}

static void dial(const struct fs_peer *peer)
{
	FS_AUTO(buffer) struct fs_buffer environment = { 0 };
	pid_t thread = fs_proc_live_thread(peer->pid);
	fs_error_free(fs_proc_read(thread, "environ", &environment));
	const char *folder = find_variable(&environment, "TMPDIR");
	folder = *folder ? folder : "/tmp";
	struct fs_descriptors socket = { 0 };
	struct outcome outcome = { .number = connect_in(peer, thread, folder, &socket.fds[0]),
				   .is_switched_off = is_switched_off(&environment) };
	/* The C library hides the variable from a program that gained privileges, as by a capability. */
	if (outcome.number == ENOENT && !fs_equal(folder, "/tmp") &&
	    !connect_in(peer, thread, "/tmp", &socket.fds[0]))
		outcome.number = 0;
	outcome.has_own_folder = !fs_equal(folder, "/tmp");
	socket.count = !outcome.number;
	fs_packet_send(CHANNEL, &outcome, sizeof outcome, &socket, 0);
}

struct fs_error *fs_diagnostics_dial(const struct fs_peer *peer, int *ret_channel)
{
	int ends[2];
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return fs_error_os(errno, "create a socket");
	FS_AUTO(fd) int ours = ends[0];
	FS_AUTO(fd) int theirs = ends[1];
	pid_t child = fork();
	if (child < 0)
		return fs_error_os(errno, "start a process");
	if (child == 0) {
		/* If it hangs, it must not keep another process's session open. */
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		dup2(theirs, CHANNEL);
		closefrom(CHANNEL + 1);
		dial(peer);
		_exit(0);
	}
	*ret_channel = fs_take_fd(&ours);
	return NULL;
}

static struct fs_error *explain(const struct outcome *outcome)
{
	/* The text goes to the aggregator, and no variable's value may. */
	const char *folder = outcome->has_own_folder ? "its TMPDIR" : "/tmp";
	if (outcome->is_switched_off)
		return fs_error_remedy(
			fs_error_new(FS_UNSUPPORTED, "its diagnostics are switched off"),
			"start it without DOTNET_EnableDiagnostics=0 or DOTNET_EnableDiagnostics_IPC=0");
	if (outcome->number == ENOENT)
		return fs_error_remedy(
			fs_error_new(FS_GONE, "it has no diagnostics socket in %s", folder),
			"restart it with diagnostics on, and with a TMPDIR that it can write to and "
			"that nothing cleans");
	struct fs_error *error =
		fs_error_os(outcome->number, "connect to its diagnostics socket in %s", folder);
	if (outcome->number == ENOSYS)
		return fs_error_remedy(error, "use Linux 5.6 or later");
	return error->code == FS_DENIED
		       ? fs_error_remedy(error, "run the agent as root, or give it CAP_DAC_OVERRIDE")
		       : error;
}

struct fs_error *fs_diagnostics_answer(int channel, int *ret_socket)
{
	struct outcome outcome;
	FS_AUTO(descriptors) struct fs_descriptors socket = { 0 };
	enum fs_arrival arrival = fs_packet_receive(channel, &outcome, sizeof outcome, &socket, 0);
	if (arrival == FS_NOTHING_YET)
		return NULL;
	if (arrival == FS_ARRIVED && outcome.number)
		return explain(&outcome);
	if (!socket.count)
		return fs_error_new(FS_OS, "the search for its diagnostics socket was cut short");
	*ret_socket = socket.fds[--socket.count];
	return NULL;
}

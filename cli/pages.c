/* What the help and the manual say of each subcommand. */
#include "cli/help.h"

#define JSON_SWITCH                                                                                \
    {                                                                                              \
        "json", "print JSON"                                                                       \
    }
#define DEFAULT_POLICY                                                                             \
    "By default the guest sees the system (/usr, /opt, a part of /etc), the toolchains on your "   \
    "PATH, and the project: the git work tree around the current directory, or else that "         \
    "directory.\n"                                                                                 \
    "It can read ALL of the project, .env included; use --hide.\n"                                 \
    "Its writes succeed and never reach the host. Its home and /tmp are empty, its only network "  \
    "is its own loopback, and of your environment it gets PATH, HOME, USER, TERM, TZ, LANG, LC_* " \
    "and the locations of toolchains.\n"
#define EXIT_STATUS                                                                                \
    "The exit status is the command's, or 128+N if signal N ended it; 124 at a limit on time or "  \
    "output; 137 out of memory; 125 if Stockade itself failed; 126 if the command cannot be "      \
    "executed; 127 if it is not found. A command can exit with these too, so --report is the "     \
    "authority.\n"

const struct page overview_page = {
    "",
    "COMMAND [ARG...]",
    "Run untrusted programs on a Linux kernel of their own",
    "stockade run python3 job.py          # nothing on the host changes\n"
    "stockade start --profile agent box   # a sandbox that stays\n"
    "stockade exec box make test\n"
    "stockade diff box && stockade apply box\n",
    DEFAULT_POLICY "`stockade COMMAND --help` tells more about each command.",
    .switches = {{"version", "print the version"}, {"help", "print this help", 'h'}},
};

const struct page pages[] = {
    {"run", "[OPTIONS] [--] COMMAND [ARG...]", "Run one command in a new sandbox",
     "stockade run python3 job.py                  # nothing on the host changes\n"
     "stockade run --write out make -j4            # keep what is written to ./out\n"
     "stockade run --name try ./codemod            # keep the changes aside, for diff and apply\n"
     "stockade run --hide .env --timeout 5m --memory 2g npm test\n"
     "stockade run --allow @pip --secret API_KEY@api.example.com ./agent\n"
     "stockade run --profile strict python3 - <answer.py\n"
     "stockade run -u 0 dpkg -i tool.deb           # installed, and gone afterwards\n",
     DEFAULT_POLICY EXIT_STATUS, .use = FOR_RUN},
    {"start", "[OPTIONS] NAME", "Start a sandbox that stays, or bring a stopped one back",
     "stockade start --profile agent --idle-timeout 30m box\n"
     "stockade start --from box@ready second       # with the files of a snapshot\n",
     "Its files and options are kept until `stockade rm`, under $STOCKADE_HOME or else the XDG "
     "state directory. Only you can reach it. --timeout limits the whole sandbox, and --max-output "
     "each command.\n" DEFAULT_POLICY,
     .use = FOR_START},
    {"exec", "[OPTIONS] NAME [--] COMMAND [ARG...]", "Run a command in a running sandbox",
     "stockade exec --timeout 5m box make test\n"
     "stockade exec box bash\n"
     "id=$(stockade exec -d box ./server)\n",
     "Commands may run at the same time, and what they leave in the background lives on. A limit "
     "given here ends only this command and its children.\n" EXIT_STATUS,
     .use = FOR_EXEC},
    {"wait", "NAME ID", "Wait for a detached command, and exit with its status",
     .examples = "stockade wait box \"$(stockade exec -d box make)\"\n"},
    {"kill", "NAME ID", "End a detached command and its children",
     .examples = "stockade kill box \"$id\"\n"},
    {"update", "[OPTIONS] NAME", "Change a sandbox's network rules, ports and limits",
     "stockade update --network none box           # installed; now test offline\n"
     "stockade update --memory 4g -p 8080:80 box\n"
     "stockade update --unset publish box\n",
     "A single value replaces the old one. Rules and ports add to the old ones, unless --unset "
     "drops those.",
     .use = FOR_UPDATE},
    {"ls", "[--json]", "List your sandboxes", "stockade ls\n", .switches = {JSON_SWITCH}},
    {"inspect", "[--json] NAME", "Show a sandbox's state and options", "stockade inspect box\n",
     .switches = {JSON_SWITCH}},
    {"ps", "[--json] NAME", "List the processes in a sandbox", "stockade ps box\n",
     .switches = {JSON_SWITCH}},
    {"logs", "[--json] NAME [ID]", "Print the output of a sandbox's detached commands",
     "stockade logs box \"$id\"\n", .switches = {JSON_SWITCH}},
    {"pause", "NAME", "Freeze every process in a sandbox", .examples = "stockade pause box\n"},
    {"resume", "NAME", "Let a paused sandbox go on", .examples = "stockade resume box\n"},
    {"stop", "NAME...", "End a sandbox's processes, and keep its files",
     .examples = "stockade stop box\n"},
    {"rm", "[--force] NAME...", "Remove sandboxes, with their files and snapshots",
     .examples = "stockade rm box\n",
     .switches = {{"force", "do not fail if there is no such sandbox", 'f'}}},
    {"cp", "SRC NAME:DEST | [--max-size N] NAME:SRC DEST", "Copy files into or out of a sandbox",
     .examples = "stockade cp data.csv box:/tmp/\n"
                 "stockade cp box:/tmp/results .\n",
     .switches = {{"max-size", "copy at most N bytes out (default: the free space)",
                   .value = "N"}}},
    {"diff", "[--patch|--json] NAME [PATH...]", "Show what a sandbox changed in the project",
     "stockade diff box\n"
     "stockade diff --patch box src >changes.patch\n",
     "Changes in .git are summed up in one line.",
     .switches = {{"patch", "print a patch for git apply"}, JSON_SWITCH}},
    {"apply", "[--force] [--no-commits] NAME [PATH...]",
     "Write a sandbox's changes to the project on the host",
     "stockade apply box\n"
     "stockade apply box src/parser.c\n",
     "New commits come too; a repository's hooks and configuration never do. Files that the host "
     "would later execute are pointed out. After an interruption, run it again.",
     .switches = {{"force", "overwrite files that changed on the host meanwhile"},
                  {"no-commits", "apply the files, and leave git's branches as they are"}}},
    {"snapshot", "[--rm] NAME TAG", "Keep a sandbox's files as they are now",
     .examples = "stockade snapshot box ready\nstockade snapshot --rm box ready\n",
     .switches = {{"rm", "remove the snapshot instead"}}},
    {"snapshots", "[--json] NAME", "List a sandbox's snapshots",
     .examples = "stockade snapshots box\n", .switches = {JSON_SWITCH}},
    {"rollback", "NAME TAG", "Put a sandbox's files back as they were at a snapshot",
     .examples = "stockade rollback box ready\n"},
    {"clone", "NAME[@TAG] NEW", "Make a new sandbox with the files of another",
     .examples = "stockade clone box@ready second\n"},
    {"caches", "[--json | --rm NAME]", "List the directories that --cache has kept, or remove one",
     .examples = "stockade caches\nstockade caches --rm pip\n",
     .switches = {JSON_SWITCH, {"rm", "remove the cache NAME"}}},
    {"policy", "[OPTIONS]", "Print the policy file that these options give",
     "stockade policy --profile workspace --hide .env >team.json\n"
     "stockade run --policy team.json make\n"
     "stockade policy --explain --allow @pip\n",
     "It runs nothing. A policy file's keys are the names of these options. Flags win over the "
     "file, and the file over the profile. No file is ever read unless --policy names it.\n"
     "strict: a read-only system, no project, no network, half a CPU, 512 MiB and 5 seconds.\n"
     "workspace: --write-project, 2 CPUs, 2 GiB and 300 seconds.\n"
     "agent: the project copy-on-write, the package presets, 2 CPUs, 2 GiB and no timeout.",
     .use = FOR_POLICY},
    {"doctor", "[--json]", "Say what this host offers, and what to change", "stockade doctor\n",
     .switches = {JSON_SWITCH}},
    {"syscalls", "[--json|--markdown]", "List the guest's system calls, and our own on the host",
     "stockade syscalls | grep partial\n",
     .switches = {JSON_SWITCH, {"markdown", "print Markdown"}}},
};
const size_t page_count = ARRAY_SIZE(pages);

"""What keeps a careless or hostile file from costing more than a moment."""

MAX_FILE_BYTES = 4 * 2**20  # a submit file, an include, a list of items or the site file
MAX_ARGUMENT_BYTES = 120 * 2**10  # a script or one argument; Linux passes no more than 128 KiB in one
MAX_TABLE_BYTES = 64 * 2**10  # of the tasks' own arguments in one Job, which each of its pods carries
MAX_DIRECTIVES = 10_000
MAX_HOSTS = 1000  # in a list of host names, once expanded
MAX_JOBS = 1000  # made from one file
MAX_ITEMS = 20_000  # HTCondor jobs that differ by more than $(Process); HTCondor's own default limit
MAX_NESTING = 32  # of macros, includes and conditions
MAX_INCLUDES = 100
MAX_EXPANSION = 50_000_000  # characters that expanding one file's macros may cost
EXPANSION_PER_ITEM = 20_000  # on top of that
MAX_PROBLEMS = 10  # reported at once

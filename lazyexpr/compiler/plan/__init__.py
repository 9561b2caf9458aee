"""From a program to kernels.

planner       the entry, which also gives temporaries their memory
grouping      which results share a kernel, and in what order kernels run
fusion        at which indices each node is needed, and where the graph must be cut
index         those indices, as functions of the loops
renesting     joining and splitting a result's loops to suit the reshapes that it reads
regions       storing a result box by box, so that its interior is free of seams
scalarise     from a fusion to terms
terms         a kernel's work as one scalar expression over loop axes
axes          merging and reordering those axes
schedule      where the lanes go, and how the work is tiled
cpu_schedule  choosing that for a `processor`, by the costs in `lanes`; the `cuda_` modules do it for a GPU
split         sharing one long row among workers
histograms    sharing a histogram among workers, each with bins of its own
keeping       which values wait in scratch memory for a later loop
sequence      from the expression to loops and statements: the kernel IR
steps         the finished plan
templates     a plan as a function of the sizes, with guards that say for which it holds
generalise    making one, by running the planner on the recording numbers of `symbols`
"""

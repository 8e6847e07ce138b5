"""The solver's tuning constants. The kernels' own are in src_cpp/tuning.hpp.

None of them can make a certificate false. A "unit" is the typical size of a prediction's moves,
and a "granule" is what the last bits of a model can change in its objective.
"""

# What `tol` asks for
EXACT_TOL = 1e-6  # from the regressors' default down, users compare coefficients
MAX_EXACT_COLUMNS = 512  # beyond it, finding the exact vertex would take most of the fit
EXACT_RESOLUTION = 1e-10  # in units: a row this far past its kink spoils an exact solution
OBJECTIVE_FLOOR = 1e-3  # of y's spread, as an exact fit has objective 0
FINEST_GAIN_TOL = 1e-9  # of the objective, as a classifier may gain nothing over a constant
GRANULES = 16  # rounding the optimum to float64 costs a few
MOST_EXCUSED = 1e-2  # of the objective: a larger gap gets a warning, even if rounding causes it
ROUNDING_SHARE = 0.02  # of the goal, that plain arithmetic may use up

# The sample, and Algorithm 1 on it
SAMPLE_FACTOR = 6  # times sqrt(n d) rows place the kinks well enough for the first round
LEAST_SAMPLE = 1000  # rows, to measure y
SAMPLE_BYTES = 32e6  # about the size of a processor's cache
EPOCH_ACCURACY = 1e-8  # as a bound on the objective's error, which is far less in practice
LEAST_COMPRESSED_EPOCHS = 8  # fewer would not repay a CSR copy
BRIEF_EPOCHS = 3  # more gain less than a Newton step would
SMALL_ROWS = 1000  # so few are solved whole, and a better start saves less than it costs
FEW_ROWS = 31  # enough for the quartiles of a column
QUANTILE_SAMPLE = 512  # residuals, enough to set a first width or barrier
NARROW_COLUMNS = 200  # up to here, a matrix with a line for each column costs next to nothing
MAX_WHITENED_COLUMNS = 1024  # an eigendecomposition would outlast many epochs
MAX_WHITENED_SPARSE_COLUMNS = 256  # whitening fills the rows
MAX_SAMPLE_WHITENED_COLUMNS = 100  # whitening would outlast the brief epochs
RESCALING = 1e3  # a model's errors this many times the unit call for another unit
MAX_RESCALINGS = 24  # each gains at least five digits, and values span 120
BAD_START = 100  # units of objective, above which the constant model is tried as the start

# Coordinates and rank
LEAST_VARIANCE = 1e-280  # smaller squares may have underflowed
LEAST_SIZE = 1e-120  # of a column whose variance of 0 proves it constant
MOST_CONTRAST = 1e8  # between variances, that leaves normal equations half their digits
MAX_RANK_COLUMNS = 4096  # their Gram matrix takes 130 MB and a second
MAX_SPARSE_RANK_COLUMNS = 2048  # sparse passes are cheap beside such a matrix
LEAST_PIVOT = 1e-6  # of a scaled Gram matrix; the methods' weights worsen it by as much again
# For each residual of a column in turn: its weights' bits, the range of its terms in bits, and the
# pivot from which it is more than its own error.
RESIDUAL_STAGES = (
    (22, 22, 0.1),  # short weights, so that those of dummies are exactly 1 at once
    (53, 36, 0.1),  # no faint terms, so that rows of zeros cancel exactly
    (53, 53, 1e-5),
)
MAX_REORTHOGONALISATIONS = 10  # each resolves at least two more digits
TWIN_RIDGE = 1e-10  # of the least variance: far below LEAST_PIVOT, yet it leaves nothing null
FAINT_TERM = 1e-9  # of a null vector's largest, is rounding error and no part of it
PLAIN_CANCELLATION = 1e-7  # columns that cancel further need compensated scans from the start
HUGE_COLUMN = 1e15  # times the penalty, which is then no more than its sums' rounding errors
SLACK_WEIGHT = 1e3  # a row with other huge cells must lose to any without
CLEAR_MARGIN = 10  # a row this far outside a classifier's margin says nothing of its support
PANEL_FLOPS = 2**32  # take about a tenth of a second, which Ctrl-C can wait
CHUNK_ENTRIES = 2**18  # of a temporary array, which then stays in the cache

# Drawing rows
LEAST_DRAWN = 300  # fewer rows are solved whole
BLIND_SHARE = 0.25  # of the working set is drawn wherever it lies, in case the model is far off
TIED_SHARE = 0.4  # at most, goes to rows that tie at their kink
TIED_WIDTH = 16  # smoothing widths, within which a row counts as tied
SMOOTHED_GRANULES = 1e3  # a narrower smoothing would turn rounding errors into dual values
MOST_SMOOTHING = 1e-4  # of the objective; a wider one would bias the model
MAX_PROBES = 8  # each costs a pass
PROBE_WEAKNESS = 30  # how far the scaled norm must understate a direction, for it to need a probe
PROBE_RARITY = 0.2  # of the root mean square: most rows lie below it if few carry the direction
ROW_OVERHEAD_BYTES = 250  # the interior-point method's arrays
LEAST_ROWS = 4  # a column: no budget may leave a working set too small to define a model
DENSE_PRODUCTS = 0.3  # the density from which BLAS on a dense copy beats CSR

# Screening columns under L1
MAX_UNSCREENED_COLUMNS = 200  # fewer save less than the extra rounds cost
SCREENING_LEVEL = 0.7  # of the L1 weight: columns that pull less seldom enter in one round
NEW_COLUMNS = 100  # may enter, besides as many as the model has
BREADTH = 4  # the screen widens by this factor after each idle round

# Costs in rough nanoseconds, of which only the ratios matter
ROW_COST = 5
DENSE_ENTRY_COST = 0.2
SPARSE_ENTRY_COST = 1.0
FLOP_COST = 0.013
MATRIX_ENTRY_COST = 3  # to clear, copy and scale one
ROUND_COST = 1.5e5  # Python's share
ROUND_PASSES = 2  # to draw and to scan
MULTIPLIER_STEPS = 18  # the usual number, as for the next two
INTERIOR_STEPS = 14
LEAST_SWEEPS = 40
INTERIOR_PASSES = 4  # over the working set, in one step
DENSE_SWEEP_COST = 2.5  # passes, as it reads long rows out of order and writes the model
LEAST_ASCENT_COST = 3e6  # Python's share of its many rounds
JOINT_REPAIR_COST = 300  # Cholesky factors, as it takes a QR factor after each drained flow
HOLDING_COST = 5e4  # a pass's share of the projection that ends its round
HELD_ENTRY_COST = 20  # as each sweep ends with several over the constraints

# The policy
ROWS_PER_DIMENSION = 5  # one lies on its kink, and the others hold the model in place
SPARE_ROWS = 150  # cost less than another round would
SPARE_COST = 0.25  # of a draw and a scan is spent on rows at least, to make a repeat less likely
PER_VIOLATOR = 4  # rows to add for each that was missed: its neighbours would follow
PER_OVERSHOOT = 64  # and for each interval by which sampled dual values overshot
SAMPLED_FACTOR = 10  # times sqrt(n d) rows leave few violators (Portnoy and Koenker 1997)
SAMPLED_SHARE = 0.4  # from this share of the rows on, a copy saves nothing over all of them
EXACT_SHARE = 0.67  # the same for interior points, whose rows cost more
GROWTH = 2  # of a working set that proved too small; the work wasted then sums to the last round's
MOST_EFFORT = 4  # samples that have grown this much are not what is lacking
MAX_IDLE_SAMPLED = 2  # rounds, after which an exact one is tried whatever it costs
MAX_IDLE_MULTIPLIERS = 4  # rounds, after which interior points take over the sampled ones
MAX_IDLE_ROUNDS = 12  # by then the working set has doubled to all the rows that fit
MAX_IDLE_SOLVES = 1  # on all the rows, where a repeat can only be more precise
MOST_PATIENCE = 20  # Newton steps; a finish that takes more is finding rows one at a time
FIRST_PROXIMAL_WEIGHT = 0.01  # lets the model move by many units
PROXIMAL_GROWTH = 10  # after a rejected step, as in Levenberg and Marquardt's method
SWITCH_FACTOR = 1.8  # interior points need more rounds after sweeps than their cost counts
NEAR_PATIENCE = 2  # times as many sweeps are allowed once their gap nearly meets the goal
NEARLY_SOLVED = 0.01  # of the objective: a round that gains less began near the optimum

# Neighbouring problems
NEAR_QUANTILE = 0.051  # a longer step gains little over a fresh start, and would hold up a thread
LONGEST_CHAIN = 50  # quantiles, which then share one fresh start
SECANT_STEPS = 4  # fewer follow the path's noise, and more miss its bends
FARTHEST_SECANT = 1.5  # times its length, may a secant be extended
LEVERAGE_STEPS = 16  # quantiles, over which the rows' densities change little
LEAST_LEVERAGE_STEPS = 4  # fewer would not repay measuring them
DENSITY_SHARE = 0.1  # of the rows lie within the width of that measure
LEAST_DENSITY = 1e-3  # of the mean, along a direction that the sample misses
PER_CROSSING = 8  # rows are drawn for each that should change sides, so that none is missed

# Quasi-Newton steps
QUASI_NEWTON_ROWS = 50  # a column; with fewer, Newton's own steps cost little more than a pass
MAX_QUASI_NEWTON_STEPS = 30  # by then sampled rounds would have finished
MAX_FAILED_STEPS = 4  # more show that the curve is too narrow to act as one
QUASI_NEWTON_FACTOR = 1e-2  # of the goal, as a repair on few rows costs more than a step would gain
EXACT_GAIN = 1e-15  # of the objective, leaves the weights about seven digits
STALE_GAIN = 0.05  # of the objective: after such a step, other rows lie on the curve
LEAST_CURVED_SHARE = 0.15  # of the rows: with fewer, drawing them is the quicker
CLOSING_EFFORT = 2  # as only some of a sample's dual values have room for a repair

# The method of multipliers
CURVED_GRAMS = 3  # over its rows, as most of those with a curved loss are active
MAX_SPARSE_MULTIPLIER_COLUMNS = 2048  # it keeps three dense matrices
MAX_MULTIPLIER_STEPS = 100  # several times the usual
MULTIPLIER_FACTOR = 0.5  # of the goal, as its convergence is only linear
ACTIVE_SHARE = 0.05  # of all the rows start inside the smoothed kink: enough for a stable Hessian
DRAWN_ACTIVE_SHARE = 0.2  # but no more than this of those drawn, or steps cost too much
LEAST_WIDTH = 4  # smoothing widths, so that there is a stage to narrow
FLAT_CURVATURE = 1e-10  # of a column's own: far above rounding errors, and below LEAST_PIVOT
NARROW_CURVE = 0.01  # in units: so few rows lie on it that it acts as a kink
KINK_PENALTY = 0.1  # of the rows' curvature; stiffer L1 terms and bounds jam the line search
TIED_KINK_PENALTY = 3e4  # times that in a single stage, which has no later one to correct it

# The interior-point method
MAX_INTERIOR_STEPS = 200  # extreme quantiles and huge cells can take a hundred
MAX_PARTIAL_STEPS = 50  # a working set that takes more lacks rows, and more of them help sooner
INTERIOR_FACTOR = 0.01  # of the goal, as two more digits cost about one step
SHARP_TOLERANCE = 1e-12  # tells the pieces on their kink from those near it
FINEST_TOLERANCE = 1e-14  # the method's own sums are no better
LEAST_BARRIER = 1e-5  # in units; a start any nearer the boundary would crawl
WALL = 8  # times the most that rows can pull on a weight, as the slope of a bound
WALL_SPAN = 1e3  # in units: a row whose residual moves this fast acts as a bound
INSET = 0.01  # of its span, is how far inside a wall the start is assumed to be
FARTHEST_BOUND = 1e100  # is as good as none, and its square would overflow
INTERIOR_PROXIMAL_WEIGHT = 1e-10  # holds flat directions, and slows no other
COLLINEAR_PROXIMAL = 1e6  # times that along null directions, which only the barrier moves
INTERPOLATED_ROWS = 3  # a column: so few rows may all end on their kink
SLIVER = 10  # times the dual values that the penalty then calls for
AMPLE_SCALING = 1e4  # per unit, is allowed however small those are
FARTHEST_END = 1e6  # times the slopes at hand: no solution reaches an end that is further
SAFE_GRANULES = 2  # beyond the margin, so that rounding the model leaves a row outside

# Linear constraints
LINE_WALL = 1e3  # times what one column can pull, as a chain of lines adds up many
MOST_LEVERAGE = 1e8  # between columns; a higher wall's rounding errors would hide the objective
LEAST_DAMPING = 1e-16  # of the usual proximal weight, which is then below rounding
SMALL_MATRIX = 2**16  # entries, on which sparse products cost more than dense ones
MOST_BORDERED = 32  # lines beside fixed effects, as each costs a solve in every step
MAX_HOLDS = 10  # each gains twelve digits, or holds more lines
MOST_HELD = 1024  # lines, beyond which sparse interior points are the quicker
# For each projection in turn, the share of the lines' own mobility and the squares' stiffness.
# The first leaves its systems six digits, and two usually do. Narrow wedges need the stiffer ones.
PROJECTIONS = ((0.0, 1e10),) * 3 + ((1.0, 1e10),) * 2 + ((1.0, 1e13), (1.0, 1e10)) * 30
MAX_IDLE_PROJECTIONS = 8  # in a row that halve no violation, show that the lines contradict
PROJECTION_WALL = 1e3  # times the stiffness, is beyond the slopes of those squares
BALANCING_SWEEPS = 5  # bring the lines' own mobility within a small factor
PROJECTION_ERROR = 1e-9  # of a move, is what that stiffness leaves undone
FARTHEST_WALL = 1e6  # times the worst violation; the next projection sees to any further one

# Linear systems
DEAR_FACTOR_SIZE = 8192  # lines of a dense matrix take seconds, so sparse data iterate first
FACTOR_COPIES = 4  # of a dense matrix are held at once: it, its parts, and the last two factors
WIDE_RATIO = 1.5  # columns a row, from which the rows' matrix is the cheaper
LONG_ROW_SHARE = 0.125  # the density from which BLAS beats scattered products
SHORT_ROW = 16  # entries, whose products cost less than a dense copy
PANEL_ENTRIES = 2**22  # of such rows at a time, enough for BLAS to reach its speed
MAX_SPARSE_PANELS = 32  # two copies of one are then a small share of X
RIDGES = (1e-15, 1e-12, 1e-9)  # from rounding error up; iteration corrects what they bias
LOOSE_CONTRAST = 1e6  # a column that sways the rows' matrix more would cost it six digits

# Fixed effects
LEAST_LEVELS = 64  # fewer cost little as ordinary columns
LEAST_SAMPLED_LEVELS = 8  # a sample that shows fewer has no such run, which spares text a pass
LEAST_COVERED = 0.25  # of the rows, as the level without a dummy may be the largest
SHORT_PANEL = 100  # rows a column: with fewer, even a narrow dense matrix dominates the fit
EFFECT_ROWS = 100  # a weight, as memory allows: most rows of a short panel are near their kink
ABSORBING_COST = 10  # for an entry, against one of the several factorisations of a dense basis
MOST_ABSORBED = 2**25  # values, in the other columns' vectors
ABSORBING_RIDGE = 1e-13  # above rounding error, and below the weakest link of a chain of levels
LEAST_ABSORBED_PIVOT = 0.1  # any less of a residual may be what that ridge left of the effects
NULL_PIVOT = 1000  # times what that ridge gives a null direction over levels of one size
NORM_SCALING = 1e-11  # beside that of a piece on its kink: faint, yet clear of the ridge
PROJECTION_STEPS = 3  # each gains three digits or more
FACE_WALL = 1e12  # in units, is a slope that no norm can push through
FACE_SOFTNESS = 1e-9  # of a piece that is held on its kink, which keeps the system half its digits
# Their sparse systems
SPARSE_FACTOR_PASSES = 5  # over the rows, is about the cost of a factorisation
CROWDED_SHARE = 1 / 32  # of the rows: a fuller column has too many neighbours to eliminate
DENSE_DEGREE = 0.2  # of the columns left: with more neighbours, BLAS is the quicker
DEGREE_RANGE = 4  # times the median; a larger level would fill more than it saves
LEAST_ELIMINATED = 0.02  # of the columns left, for another round to be worth a pass over the graph
SMALL_TAIL = 100  # columns are quicker to factor than to sort out
DENSE_TAIL = 0.7  # the density from which a dense copy of the rows' tails is the quicker
ORDERING_PASSES = 50  # over the entries, limit the search for an order, and so the fill
SPARSE_RIDGE = 1e-14  # covers the rounding errors of a pivot whose terms cancel
BORDER_RATIO = 8  # times the median entries: a tree could not stand for such a column
BORDER_COLUMNS = 300  # of those stay exact in the preconditioner, at little cost
USUAL_CG_STEPS = 50  # for an interior point's two solves, with the preconditioner's making
MAX_CG_STEPS = 10_000  # in one solve, beyond which rounding stops their progress
LEAST_CG_STEPS = 80  # in one solve, before a dearer preconditioner is tried
FOREST_STEPS = 30  # cost about as much as choosing a forest
HEAVY_ROWS = 1.2  # a column stay whole, to hold those on their kink where three effects cross
HEAVY_COST = 1 / 8  # of a full factor, as they leave about half its tail
CG_STEP_COST = 4e4  # Python's share
CG_TOL = 1e-6  # in the energy norm, so that a few solves reach the last bit
ROUGH_CG_TOL = 1e-3  # for interior points, whose steps it does not lengthen
LATE_CONTRAST = 1e14  # between scalings, marks their last steps, whose errors would stay
CG_PASSES = 0.01  # charged for a step, so that max_iter bounds them too

# Dual ascent
FIRST_SWEEPS = 8.0  # before the first scan, which sets the proximal weight
LATER_SWEEPS = 12.0  # between scans, which then take a small share of the time
FIRST_ASCENT_GAP = 3e-5  # in units, while there is no gap to go by
ASCENT_REDUCTION = 2e-4  # of the gap in a round; by then rows set aside may matter again
ASCENT_FACTOR = 0.8  # of the goal, as the sweeps' own estimate of the gap is close
RUNAWAY = 10  # times the best objective, is a rise that ascent does not recover from
EARLY_GAP = 0.1  # of the objective; until then any row may change sides
ASCENT_SHARE = 0.2  # of the rows are swept at least; fewer save little beside the scan
WEIGHT_PER_MASS = 0.2  # the proximal weight, for dual values of mean size 1
GAP_BALANCE = 3  # the rows' gap over the columns', at which both close soonest
MOST_LAG = 10  # from that balance that is believed, as the gaps are noisy
BOOST_POWER = 0.3  # damps the response to it, which would oscillate
MOST_BOOST = 1.5  # with more, the model can swing without end, as on separable classes
UNAVERAGED_SWEEPS = 50  # until then the last iterate is the better
AVERAGED_SHARE = 0.2  # of the sweeps so far make a round, as circles grow slower near the optimum
RESTORING_SWEEPS = 25  # usually remove every column's excess over the L1 weight
RESTORING_FACTOR = 0.1  # of the round's target, as their own gap understates what is left
RESTORED_GAP_BALANCE = 0.3  # as GAP_BALANCE: the columns then need less of the sweeps' effort
MOST_SWEPT_FREE = 1024  # columns without a penalty, whose matrix each round must factor
L1_VARIANCE = 50  # damps rare columns, which would otherwise shorten every row's step
SEPARABLE_MASS = 0.2  # dual values that fill less of their intervals suggest separable classes
MOST_STRETCH = 2  # a model that needs more is too far off to gain

# The multi-class hinge: its working sets
JOINT_ROWS = 16  # a weight, as memory allows: with fewer, most rounds are rejected
USUAL_MEMBERS = 3  # of a row: its own class, and a rival or two
MEMBERS_PER_ROW = 0.3  # are added to those that a row must have, from the nearest on
SPARE_MEMBERS = 1000  # cost less than another round would
DOUBT_POWER = 0.5  # of a class's rarity, as for a standard error
MOST_DOUBT = 100  # or a few rows would take the chances of all the others
TIED_VIOLATIONS = 10  # times the usual violation: nearer terms may be tied at the optimum
SPARE_PINS = 100  # as many violators are worth a place in any working set
FAINT_FLOW = 1e-4  # of its row's flows, is what the barrier leaves on a term that holds nothing
FEW_MISSED = 0.1  # of the rows drawn: pins alone will mend so few
MAX_IDLE_PINS = 4  # rounds, after which the working set grows as well, or sampling ends
SAMPLED_GAIN = 1e-4  # of the objective: after a sample that gains less, few rows change sides
SOFT_SHARE = 0.1  # of the share of rows drawn, as a softness: the rows within it then fit
SOFT_ERRORS = 30  # times the terms' usual error, as a softness, moves tied flows only a little
JOINT_GROWTH = 1.5  # the pins add as much again
# Its interior points
UNPROVED_BARRIER = 0.3  # of the margin: rows all tie at a constant, however far off it is
JOINT_STEP_COST = 6e4  # Python's share of a step
CLASS_STEP_COST = 1e4  # and what each class adds to that
CLASS_COST = 1e5  # the same, if each class has a factorisation of its own
JOINT_SWITCH_FACTOR = 3.6  # as SWITCH_FACTOR, with about twice the steps
COMMON_RIDGE = 1e-19  # keeps what rounding adds to all the classes' scores under a thousand units
FREE_COMMON_RIDGE = 1e-12  # the same, where only a distant bound or constraint holds the weights
MOST_QR = 2**31  # lines times columns squared, which take about a fifth of a second
MOST_TAKEN = 0.9  # of a flow by one repair, which must leave it positive
# Its dual ascent
LEAST_JOINT_ASCENT_COST = 6e6  # Python's share of its rounds
SWEPT_ROW_BYTES = 300  # for its members and flows
FIRST_JOINT_WEIGHT = 3e-3  # as FIRST_PROXIMAL_WEIGHT, but a class has only some of the mass
MASS_POWER = 0.5  # a class's proximal weight follows its mass so far; in full, rare ones overshoot
LEAST_OUTFLOW = 0.1  # of its share of all the mass, as a class may have none for now
TALL_BOOST_POWER = 0.7  # as BOOST_POWER, where the weight must fall by many digits
MOST_JOINT_RISE = 1.1  # times the best objective; more shows that a class has run away
SETTLED_GAIN = 3e-3  # of the objective: after a round that gains less, few rows change sides
NEARLY_MET = 5  # times the goal, which one more round usually reaches
MOST_WARM_PASSES = 50  # by then ascent has settled, or will not
MAX_ROTATED_COLUMNS = 128  # rotating more would outlast a round's sweeps
NEAR_SHARE = 0.2  # of the rows count as near a tie, enough for a stable covariance
LEAST_NEAR_WIDTH = 0.1  # of the margin, as rows move that far in a round
FINEST_AXIS = 1e-10  # of the columns' sizes, so that rounding costs the scores only six digits
MAX_BALANCING_STEPS = 8  # each gains several digits
BALANCED_FLOWS = 1e-14  # of their sum, is rounding error

# Sharing passes between the problems on one X
SHARED_SWEEPS = (3.0, 12.0, 36.0)  # between them, the proximal weights follow the dual values
LEAST_SHARED_HINGES = 32  # fewer are as quick alone, where each keeps to its own few rows
LEAST_SHARED_SQUARES = 3  # as a curved loss keeps most rows in every class's sweeps
SHARED_FACTOR = 0.6  # of the goal, so that most classes meet their own
SHARED_WEIGHT_PER_MASS = 0.05  # below WEIGHT_PER_MASS, as no scan corrects it
MOST_SHARING = 32  # problems, beside whose work a read then costs little
STATE_BYTES = 33  # that a problem keeps for each row
SPARE_MEMORY = 1 / 8  # of the machine's, may go to such problems or to a joint one's sweeps

# Repairing dual values
MAX_REPAIRS = 8  # each gains several digits, or none
END_ROOM = 1e-9  # a value at an end of its interval moves only if no other can
EFFECT_END_ROOM = 1e-4  # many levels have no other, and the system's ridge must not outweigh it
ERROR_MARGIN = 16  # times a sum's error bound, to stay inside the L1 term's slopes
FREE_RIDGE = 1e-14  # of one row's room, is above the rounding errors of a joint system
COLLINEAR_GIVE = 1e-13  # lets collinear columns take up only what no row can
ALL_TAKEN = 0.99  # of a dual value: a repair that asks for this much wants it to be 0
MAX_DRAINS = 30  # each empties at least the longest row along every separating direction
FAINT_MULTIPLIER = 1e-12  # of the most that rows can pull, is what the barrier leaves on a bound

# The exact solution, and the choice among many
FARTHEST_ACTIVE = 1e-6  # in spans; a piece further from its kink is not on it
LEAST_ACTIVE_PIVOT = 1e-13  # below it, the pieces on their kink leave a direction free
POLISH_SLACK = 1e-12  # of the objective, is rounding error and no rise
LEAST_SLOPE = 1e-9  # in spans; a piece that moves less along the optimal face does not bound it
NNLS_STEPS = 100  # for each line and limit; ties can need more than SciPy's 3
INTERCEPT_NORM = 1e-5  # makes the norm definite, and leaves the choice to the weights
SNAP = 1e-11  # in units: a weight this near its kink belongs on it
SNAP_SHARE = 0.1  # of the goal, that putting one there may cost
MOST_NUDGE = 1e-9  # of a weight, to undo the others' rounding; ordinary rows barely feel it
LEAST_INTERVAL = 1e-9  # in units: a shorter interval of intercepts is a point
BALANCED = 1e-12  # class weights that differ less are equal but for rounding
TIED_SCORE = 1e-3  # scores this near the margin differ by the solver's errors alone
MAX_PROJECTION_STEPS = 2000  # of LSMR, which on scaled columns usually takes a few hundred
MOST_PROJECTED_CONDITION = 1e8  # a weaker direction may be only the rounding of a column's mean
PROJECTION_STIFFNESS = 1e13  # of the rows beside the norm, leaves a ridge just above rounding
MAX_PROJECTION_SOLVES = 100  # each mends some of what that ridge left, and a few usually do

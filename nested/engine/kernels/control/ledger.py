"""What error control remembers: a row for each state, a row for each point, and one schedule."""

# Of a state. Those before CHORD last from one run to its continuation.
(
    LOW,  # of its range since the last survey
    HIGH,
    SCALE,  # the widest such range of late
    WIDEST,  # and of all
    RISE,  # its slope over its curvature, if it was gathering speed when last looked at
    RISE_AT,  # the time of that look, in steps
    SLOWING,  # whether the rise had grown, as that of a power of time does
    SPENT,  # its recent steps over the limit
    CHORD,  # on the way to the next bend
    BEND,  # the furthest that it has been from a line between two samples
    CEILING,  # of its scale
    STATE_COLUMNS,
) = range(12)

# Of a point. The first three last from step to step: how often it halves its steps, for how many
# parts it could have done with fewer, and the largest size of any of its states.
DEPTH, CALM, MAGNITUDE, LASTING = range(4)
(
    POSITION,  # within the step
    TRIALS,  # within the step
    WORST,  # error over its limit, in this trial
    SUSPECT,  # the slot with that error
    LARGEST,  # size of a state so far, which becomes the magnitude after this trial
    OUTCOME,
    DIVIDED,  # steps so far
    PARTS,  # into which those were divided
    CAUSE,  # the slot for which a trial was last refused
    POINT_COLUMNS,
) = range(LASTING, LASTING + 10)
RUNNING, DIVERGED, TOO_STIFF, UNDERSAMPLED, SET_ASIDE = range(5)

# The part of a step to try next, whether any point's depth is above 0, whether this step goes on
# and has begun, whether states were put back, and how many trials are left before a pause.
NEXT_POSITION, NEXT_DEPTH, DIVIDING, UNDER_WAY, RESTORED, BUDGET, SCHEDULE_ENTRIES = range(7)

SURVEY_PERIOD = 1024  # steps between looks at every state
MOST_TRIALS = 2**13  # in one step
UNJUDGED = 2.0**127  # as the error allowed, for padding and for a state that need only stay finite
FAINT = 1e-9  # of a point's magnitude

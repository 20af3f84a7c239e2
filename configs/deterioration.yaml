# An early-warning score in points, and whether a lactate was ordered within six hours of it.
# The query has one row for each stay: its first score, and the first order from then on.
models:
  deterioration:
    source:
      url: ${WAREHOUSE_URL}      # a role with SELECT rights alone
      query: |
        SELECT s.scored_at, s.points, s.ward, min(o.ordered_at) AS ordered_at
        FROM (
          SELECT stay_id, scored_at, points, ward,
                 row_number() OVER (PARTITION BY stay_id ORDER BY scored_at) AS nth
          FROM warning_scores
        ) s
        LEFT JOIN orders o
          ON o.stay_id = s.stay_id AND o.test = 'lactate' AND o.ordered_at >= s.scored_at
        WHERE s.nth = 1
        GROUP BY s.stay_id, s.scored_at, s.points, s.ward
    columns: {time: scored_at, score: points, treated_at: ordered_at}
    scale: points
    follow_up: 6h
    timezone: America/Chicago
    window: week
    groups: [ward]
    baseline: {start: 2024-01-01, end: 2024-07-01}
    operating_point: 5
    guidelines: [7]

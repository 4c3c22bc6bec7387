"""The hyperparameters of video features."""

from dataclasses import dataclass


@dataclass(frozen=True)
class VideoSettings:
    """Hyperparameters of motion features. Speeds are in pixels per step of `STEP_SECONDS`.

    Saved models do not store these values, so changing one changes their predictions. Constants
    that fix the shape of a stored array are defined beside that array.
    """

    # Optical flow.
    max_frame_size: int = 360
    """Frames are downscaled until neither side exceeds this many pixels."""
    min_step_fraction: float = 0.85
    """A frame is used once this fraction of a step has passed since the previous one."""
    min_flow_speed: float = 0.25
    """The minimum speed of flow that counts as motion."""
    flow_cell_size: int = 10
    """The side in pixels of the cells over which flow is averaged."""

    # Stabilisation.
    shake_threshold: float = 0.75
    """The shift from the keyframe, in pixels, above which frames are warped."""
    stable_steps: int = 30
    """The number of steps without shake after which warping stops."""
    keyframe_steps: int = 600
    """The number of steps after which the keyframe is replaced."""
    max_corners: int = 32
    """The maximum number of corners in a keyframe."""
    corner_quality: float = 0.003
    """A corner's minimum quality, as a fraction of the best corner's."""
    corner_spacing_divisor: float = 8
    """The minimum distance between corners is the frame's longer side divided by this."""
    min_corners: int = 8
    """A keyframe with fewer corners gives no estimate of the shift."""
    shift_interval_steps: int = 4
    """While the camera is stable, the shift is measured once in this many steps."""
    corner_window: tuple[int, int] = (11, 11)
    """The Lucas-Kanade window for corners, in pixels."""
    corner_pyramid_levels: int = 1
    """The number of downscaled pyramid levels for corners."""
    shift_inlier_distance: float = 0.6
    """A corner is an inlier if its shift is within this many pixels of the median."""
    min_inlier_fraction: float = 0.5
    """A shift is accepted if more than this fraction of the corners are inliers."""
    brightness_learning_rate: float = 0.003
    """The learning rate of the running mean of brightness."""
    gain_tolerance: float = 0.04
    """Brightness is corrected if its gain differs from 1 by more than this."""

    # Background subtraction.
    foreground_threshold: int = 12
    """A pixel is foreground if it differs from the background by more grey levels than this."""
    pixel_change_threshold: int = 7
    """A pixel has changed if it differs from its stable value by more grey levels than this."""
    stationary_steps: int = 7
    """A foreground pixel is stationary once it has been unchanged for this many steps."""
    background_steps: int = 300
    """A foreground pixel becomes background once it has been unchanged for more steps than this."""
    background_learning_rate: float = 0.05
    """The learning rate of the background at background pixels."""
    foreground_absorption: float = 0.1
    """The grey levels per step by which the background moves towards a foreground pixel."""
    min_blob_area: int = 5
    """A moving blob's minimum area in half-size pixels. A stationary blob's is twice this."""

    # Point tracking.
    span_steps: tuple[int, int] = (4, 8)
    """The numbers of steps over which displacement is measured: a short span and a long one."""
    context_clips: int = 2
    """The number of earlier clips whose observations contribute to a clip's scores."""
    point_spacing: int = 4
    """The distance between tracked points, in pixels."""
    max_points: int = 1000
    """The maximum number of tracked points."""
    patch_change_threshold: int = 6
    """The grey levels by which a patch must change to be tracked."""
    min_point_speed: float = 0.15
    """The speed above which a tracked point is moving."""
    max_round_trip_error: float = 0.5
    """A point is dropped unless tracking it back ends within this many pixels of its start."""
    max_patch_error: float = 20
    """A point is dropped unless its patch's mean absolute error is below this many grey levels."""
    point_iterations: int = 8
    """The maximum number of Lucas-Kanade iterations for a point."""
    point_tolerance: float = 0.03
    """The Lucas-Kanade update, in pixels, below which iteration stops."""
    point_window: tuple[int, int] = (9, 9)
    """The Lucas-Kanade window for points, in pixels."""
    point_pyramid_levels: int = 2
    """The number of downscaled pyramid levels for points."""

    # Object tracking, in half-size pixels.
    warm_up_frames: int = 40
    """The number of frames from which the background is initialised."""
    max_blobs: int = 60
    """The maximum number of moving blobs, and of stationary blobs, in a frame."""
    track_length: int = 22
    """The number of steps that a track retains."""
    delay_steps: int = 4
    """An observation is emitted this many steps late, so that the path after it is known."""
    max_missed_steps: int = 6
    """A track ends after more consecutive steps without a detection than this."""
    max_missed_before_merge: int = 3
    """A track inside a merged blob is kept alive if it has missed fewer steps than this."""
    gate_radius: float = 1.5
    """The constant term of the radius within which a blob can match a track."""
    gate_speed_weight: float = 0.9
    """The weight of the track's speed in the gate radius."""
    gate_size_weight: float = 0.3
    """The weight of the square root of the track's area in the gate radius."""
    tentative_gate_size_weight: float = 0.6
    """The addition to `gate_size_weight` for a tentative track."""
    confirmation_detections: int = 3
    """A track with fewer detections is tentative, and ends at its first miss."""
    merge_log_area_ratio: float = 0.25
    """A blob that covers several tracks is merged if its log area exceeds each one's by this."""
    velocity_learning_rate: float = 0.6
    """The minimum learning rate of a track's velocity."""
    area_learning_rate: float = 0.4
    """The learning rate of a track's area."""
    min_detections: int = 6
    """A track with fewer detections emits no observations."""
    min_object_speed: float = 0.15
    """A slower object emits no observation."""
    min_area_fraction: float = 0.6
    """A drop in area to below this fraction implies an id switch."""
    max_vertex_turn: float = 0.31
    """A larger angle at one vertex of a path, in turns, implies an id switch."""
    path_stride_ratio: float = 0.6
    """The spacing of a simplified path's vertices, relative to the square root of the area."""
    min_path_stride: float = 3
    """The minimum distance between a simplified path's vertices."""

    # Anomaly scores of objects.
    full_weight_speed: float = 2.5
    """An observation of a slower object is counted in proportion to its speed."""
    traffic_sigma: float = 0.6
    """The Gaussian smoothing of the counts of moving objects, in cells."""
    stationary_sigma: float = 1.5
    """The Gaussian smoothing of the counts for the "standing" score, in cells."""
    traffic_pseudo_count: float = 2
    """The pseudo-count in the log ratios of object counts."""
    adjacent_heading_weight: float = 0.3
    """The weight with which a heading's count is added to the two adjacent headings."""
    position_margin: float = 2
    """The log ratio of counts above which a position is anomalous."""
    heading_total_pseudo_count: float = 4
    """The pseudo-count of a cell's total over all headings."""
    heading_margin: float = 2
    """The log ratio of counts above which a heading is anomalous."""
    wrong_way_margin: float = 1.5
    """The log ratio of opposing counts above which an object moves the wrong way."""
    min_wrong_way_speed: float = -1
    """The log2 relative speed above which an object can move the wrong way."""
    turn_threshold: float = 0.31
    """The angle of a U-turn, in turns. It exceeds a right-angle corner seen in perspective."""
    max_turn_excess: float = 0.12
    """The angle beyond `turn_threshold`, in turns, at which the "turning" score saturates."""
    turn_weight: float = 30
    """The "turning" score per turn beyond `turn_threshold`."""
    turn_rarity_offset: float = 1.3
    """A cell's turn rarity is this minus a multiple of its turn frequency, clipped to [0, 1]."""
    turn_frequency_weight: float = 20
    """The multiple of a cell's turn frequency in its turn rarity."""
    turn_pseudo_count: float = 20
    """The pseudo-count in the denominator of a cell's turn frequency."""
    slow_margin: float = 0.7
    """The octaves below a cell's mean speed at which the "slow" score starts."""
    speed_score_weight: float = 2
    """The "slow" or "fast" score per octave beyond its margin."""
    fast_margin: float = 0.5
    """The octaves above a cell's mean speed at which the "fast" score starts."""
    min_conflict_stride: int = 3
    """The minimum stride at which other objects' observations are sampled for conflicts."""
    conflict_sample_size: int = 200
    """The approximate maximum size of that sample."""
    min_conflict_sine: float = 0.7
    """Paths conflict only if the sine of their angle exceeds this."""
    subject_horizon_seconds: float = 2.5
    """The maximum time between the scored observation and the crossing point."""
    other_horizon_seconds: float = 1.2
    """The maximum time between the other object's observation and the crossing point."""
    max_encroachment_seconds: float = 3
    """The post-encroachment time at which the "conflict" score reaches 0."""
    max_conflict_turn: float = 0.1
    """Both objects in a conflict must turn less than this, in turns."""
    max_conflict_speed_octaves: float = 1.5
    """The speeds of the objects in a conflict must differ by fewer octaves than this."""
    route_margin: float = 0.2
    """The log ratio of expected to observed co-occurrences above which two routes conflict."""
    conflict_top_count: int = 4
    """The number of highest pairwise scores that are summed in the "conflict" score."""
    conflict_margin: float = 0.6
    """The amount subtracted from that sum."""
    context_weight: float = 0.25
    """The weight of an observation before the clip in an object's mean score."""
    min_observation_weight: float = 8
    """An object's mean score is shrunk towards 0 if its total weight is below this."""
    noise_floors: tuple[float, ...] = (0.3, 0.5, 0.3, 0.3, 0.8, 1.1, 0.4, 0.2)
    """For each of `ANOMALY_NAMES`, the score that perspective and tracking errors explain."""

    # Clip features.
    half_life_clips: int = 3600
    """The number of clips over which the counts of a live scene decay by half."""
    scene_sigma: float = 1.2
    """The Gaussian smoothing of the counts of tracked points, in cells."""
    jitter_weights: tuple[int, int, int] = (1, 3, 6)
    """The multiples of jitter that "pace", "glide" and "roll" subtract from speed."""
    max_view_distance: float = 0.4
    """Two standardised thumbnails show one view if their median distance is below this."""

    # The box that locates a clip's anomaly.
    min_boxed_object_score: float = 0.4
    """The box encloses an object with a higher score than this, or else a cluster of points."""
    object_box_padding: float = 0.01
    """The padding around an object, as a fraction of the frame."""
    point_rarity_margin: float = 3
    """The score of a point's position or heading above which it adds to the point's rank."""
    point_rarity_divisor: float = 2
    """The divisor of the excess over `point_rarity_margin`."""
    min_boxed_points: int = 10
    """A clip with fewer moving points has no cluster."""
    cluster_candidates: int = 60
    """The number of highest-scoring points that are searched for a cluster."""
    cluster_radius: float = 0.1
    """A cluster's radius, as a fraction of the frame."""
    cluster_box_padding: float = 0.03
    """The padding around a cluster, as a fraction of the frame."""

    # Region words.
    n_regions: int = 8
    """The number of regions into which a scene is segmented."""
    region_block_size: int = 10
    """The side in pixels of the blocks that form a region."""
    region_warm_up_clips: int = 60
    """The number of clips from which a live scene is segmented."""
    min_block_activity: float = 0.02
    """A block belongs to a region only if it moves in this fraction of the frames."""
    affinity_width_divisor: float = 5
    """The Gaussian in the affinity of blocks is as wide as the frame's diagonal divided by this."""
    max_direction_ratio: float = 4
    """A direction is active only if the dominant one covers at most this many times as much."""
    min_direction_fraction: float = 0.01
    """A direction is active only if it covers this fraction of its region."""

    # The vocabularies of event models.
    motion_topics: int = 8
    """The default number of topics for position-independent words."""
    position_topics: int = 20
    """The default number of topics for the paper's vocabulary."""
    blob_velocity_tolerance: float = 0.35
    """Cells form one blob if their velocities differ by less than this fraction of the speed."""
    mean_speed_sigma: float = 2
    """The Gaussian smoothing of the mean log speed, in cells."""
    mean_speed_pseudo_count: float = 5
    """The pseudo-count that shrinks a cell's mean log speed towards the scene's."""
    attribution_sigma: float = 1
    """The Gaussian smoothing of word scores, in cells and steps."""
    attribution_pseudo_count: float = 0.1
    """The pseudo-count that shrinks smoothed word scores towards 0."""
    saturation_score: float = 1.0
    """The object score at which all tokens of an observation are anomalous."""
    conflict_priority: float = 0.3
    """The weight of the "conflict" score in choosing an object's word, where others have 1."""
    typical_score_quantile: float = 0.98
    """A rare example has an anomalous object if it scores above this quantile of typical ones."""
    min_object_examples: int = 2
    """With fewer rare examples that have an anomalous object, cell words are used."""


SETTINGS = VideoSettings()
"""The values in use. Numba caches globals, so compiled functions take them as arguments."""

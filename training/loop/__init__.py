"""The actor-learner loop of the stages that train on their own games."""
